"""One problem under study, and the facts of its shape that causes and changes both use."""

from dataclasses import dataclass, replace
from functools import cached_property

from search_spaces import Problem, Soc
from search_spaces.kernels.tcube.fields import LONGEST_ROW
from search_spaces.soc import ARCH_950
from tuner.report.estimates import Estimator, Prediction
from tuner.report.observations import Observation
from tuner.workloads import Entry


@dataclass(frozen=True)
class Case:
    """A problem with all that is known of it."""

    entry: Entry
    seen: Observation
    estimator: Estimator
    default: Prediction | None
    is_trained: bool = False
    """Whether the profile also computes B's gradient, so that B's layout is not this call's to choose."""

    @property
    def soc(self) -> Soc:
        return self.estimator.soc

    @cached_property
    def called(self) -> Problem:
        """Give the problem as the program called it, before CANN converted its operands."""
        p = self.entry.problem
        p = replace(p, format_a="nd") if self.seen.made_nz_us("A") else p
        return replace(p, format_b="nd") if self.seen.made_nz_us("B") else p

    @cached_property
    def floor_us(self) -> float:
        return self.estimator.floor_us(self.entry.problem)

    @property
    def kernel_us(self) -> float:
        """Give the operator's own time: as observed, or else as predicted."""
        return self.entry.usage.observed_us or (self.default.time.us if self.default else self.floor_us)

    @property
    def present_us(self) -> float:
        return self.kernel_us + self.seen.conversion_us

    @property
    def is_launch_bound(self) -> bool:
        launch_us = self.estimator.launch_us
        return self.floor_us <= min(launch_us, self.kernel_us / 2) and self.kernel_us <= 3 * launch_us

    @property
    def is_layout_guessed(self) -> bool:
        """Say whether B is square in a profile, which then cannot show whether it is transposed."""
        return self.seen.calls > 0 and self.entry.problem.n == self.entry.problem.k

    @property
    def other_conversions_us(self) -> float:
        """Give the conversions that stay under a new shape or kernel: all but the changes of format."""
        return self.seen.conversion_us - sum(map(self.seen.made_nz_us, "ABC"))


@dataclass(frozen=True)
class Rows:
    """The stored rows of an ND operand."""

    operand: str
    axis: str
    length: int
    size_bytes: float


def stored_rows(p: Problem) -> list[Rows]:
    operands = (
        (p.format_a, "A", "m" if p.trans_a else "k", p.in_bytes),
        (p.format_b, "B", "k" if p.trans_b else "n", p.weight_bytes),
        (p.format_c, "C", "n", p.out_bytes),
    )
    return [
        Rows(name, axis, getattr(p, axis), getattr(p, axis) * element_bytes)
        for layout, name, axis, element_bytes in operands
        if layout == "nd"
    ]


def long_rows(p: Problem, soc: Soc) -> list[Rows]:
    """Give the inputs that the cube cannot copy by itself. Ascend 950 has no such limit."""
    return [r for r in stored_rows(p) if r.length > LONGEST_ROW and r.operand != "C" and soc.arch != ARCH_950]


def line_bytes(soc: Soc) -> int:
    """Give the multiple that the vendor advises for a row's size."""
    return 128 if soc.arch == ARCH_950 else 512

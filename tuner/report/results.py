"""What a report holds. An `Estimate` is always a prediction, and a plain time is measured or a limit."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from search_spaces import Problem, Soc
from tuner.workloads import Entry, Skipped

_NEARLY_AS_GOOD = 0.8


class Cause(StrEnum):
    """Why a matmul takes the time that it does. A problem's findings come in this order."""

    FORMAT_CONVERSION = "format_conversion"
    LONG_STRIDE = "long_stride"
    UNALIGNED = "unaligned"
    MEMORY_BOUND = "memory_bound"
    LAUNCH_BOUND = "launch_bound"
    IDLE_CORES = "idle_cores"
    WEIGHT_LAYOUT = "weight_layout"
    SHARED_INPUT = "shared_input"
    BUSY_PIPE = "busy_pipe"
    TILING = "tiling"
    UNEXPLAINED = "unexplained"
    NO_CLEAR_CAUSE = "no_clear_cause"
    AT_LIMIT = "at_limit"
    NOT_MODELLED = "not_modelled"


@dataclass(frozen=True)
class Estimate:
    """A predicted time with its 80% interval."""

    us: float
    low_us: float
    high_us: float

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.us * factor, self.low_us * factor, self.high_us * factor)

    def plus(self, time_us: float) -> "Estimate":
        return Estimate(self.us + time_us, self.low_us + time_us, self.high_us + time_us)

    def at_least(self, time_us: float) -> "Estimate":
        return Estimate(max(self.us, time_us), max(self.low_us, time_us), max(self.high_us, time_us))

    @classmethod
    def total(cls, parts: Iterable["Estimate"]) -> "Estimate":
        """Add the ends too, since one model's errors tend to go the same way."""
        each = list(parts)
        return cls(sum(e.us for e in each), sum(e.low_us for e in each), sum(e.high_us for e in each))


@dataclass(frozen=True)
class Remedy:
    text: str
    how: str
    """The lines to change, or the commands to run."""
    saving: Estimate | None
    """Over all calls. None where only a measurement can show whether it helps."""


@dataclass(frozen=True)
class Finding:
    cause: Cause
    text: str
    remedies: tuple[Remedy, ...] = ()
    """Alternatives, the largest saving first."""

    @property
    def remedy(self) -> Remedy | None:
        return self.remedies[0] if self.remedies else None


@dataclass(frozen=True)
class Diagnosis:
    """One problem. Its times are those of one call, but for `at_stake_us` and `saving`."""

    entry: Entry
    conversion_us: float
    """The conversions and transposes that a call launched."""
    floor_us: float
    default: Estimate | None
    """Under CANN's own tiling."""
    attainable: Estimate | None
    """The best of the default, the remedies and the tuned kernels."""
    findings: tuple[Finding, ...]

    @property
    def problem(self) -> Problem:
        return self.entry.problem

    @property
    def calls(self) -> int:
        return self.entry.usage.calls

    @property
    def observed_us(self) -> float | None:
        """Give the operator's median time in the profile, with the conversions."""
        kernel_us = self.entry.usage.observed_us
        return None if kernel_us is None else kernel_us + self.conversion_us

    @property
    def present_us(self) -> float:
        """Give what a call takes today: as observed, or else as predicted."""
        return self.observed_us or (self.default.us if self.default else self.floor_us)

    @property
    def at_stake_us(self) -> float:
        return self.calls * max(self.present_us - self.attainable.us, 0) if self.attainable else 0.0

    @property
    def advice(self) -> Remedy | None:
        """Pick the one remedy that counts: the most basic of those that save nearly the most.

        A problem's remedies all shorten the same calls, so their savings are never added.
        """
        priced = [(r, r.saving.us) for finding in self.findings for r in finding.remedies if r.saving]
        most_us = max((saving_us for _, saving_us in priced), default=0)
        return next((remedy for remedy, saving_us in priced if saving_us >= _NEARLY_AS_GOOD * most_us), None)

    @property
    def saving(self) -> Estimate | None:
        return self.advice.saving if self.advice else None

    @property
    def causes(self) -> set[Cause]:
        return {finding.cause for finding in self.findings}

    @property
    def needs_measuring(self) -> bool:
        """Say whether it runs slower than the model's best, and no remedy has a predicted saving."""
        has_remedy = any(finding.remedy for finding in self.findings)
        return not self.advice and (has_remedy or Cause.UNEXPLAINED in self.causes)


@dataclass(frozen=True)
class Choice:
    """One way to serve a model's configuration."""

    tp: int
    quant: str
    is_current: bool
    step: dict[int, Estimate | None]
    """One rank's matmul time in a step, by the step's tokens. None where the model lacks a layer."""


@dataclass(frozen=True)
class Measured:
    """A problem in one of two profiles. The earlier one's calls are scaled to the later one's steps."""

    problem: Problem
    calls: float
    observed_us: float


@dataclass(frozen=True)
class Pairing:
    """The same work in two profiles. One side is empty where it is new or gone."""

    relation: str
    """`same`, `padded`, `layout`, `types`, `chunked`, `fused`, `new` or `gone`."""
    earlier: tuple[Measured, ...]
    later: tuple[Measured, ...]

    @property
    def earlier_us(self) -> float:
        return sum(each.calls * each.observed_us for each in self.earlier)

    @property
    def later_us(self) -> float:
        return sum(each.calls * each.observed_us for each in self.later)

    @property
    def change_us(self) -> float:
        return self.later_us - self.earlier_us


@dataclass(frozen=True)
class Comparison:
    earlier_name: str
    scale: float
    """The steps of the later profile for each step of the earlier one."""
    earlier_profiled_us: float
    """Of all operators, scaled."""
    pairings: tuple[Pairing, ...]
    """The largest change first."""


@dataclass(frozen=True)
class Report:
    name: str
    soc: Soc
    diagnoses: tuple[Diagnosis, ...]
    """The most at stake first."""
    skipped: tuple[Skipped, ...]
    """Matmuls whose problem could not be read."""
    profiled_us: float | None
    """The time of all operators. None for a configuration or a list, whose times are all predicted."""
    warnings: tuple[str, ...]
    """What puts the whole report in doubt."""
    notes: tuple[str, ...]
    choices: tuple[Choice, ...] = ()
    comparison: Comparison | None = None

    @property
    def weighed(self) -> list[Diagnosis]:
        """Give the problems that count in the totals. In a profile, those are the ones that have a time."""
        return [each for each in self.diagnoses if each.observed_us or self.profiled_us is None]

    @property
    def matmul_us(self) -> float:
        """Give the time of all matmuls, with the conversions that they launched."""
        if self.profiled_us is None:
            return sum(each.calls * each.present_us for each in self.diagnoses)
        known_us = sum(
            (each.entry.total_us or 0) + each.calls * each.conversion_us for each in self.diagnoses
        )
        return known_us + sum(item.total_us or 0 for item in self.skipped)

    @property
    def within_reach(self) -> Estimate:
        """Add up one remedy for each problem."""
        return Estimate.total(saving for each in self.weighed if (saving := each.saving))

"""One thing to tune: the key of an answer."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

from search_spaces.errors import FieldError
from search_spaces.kernel import Kernel
from search_spaces.problem import Problem
from search_spaces.registry import kernels_named
from search_spaces.schedule import Schedule
from search_spaces.soc import Soc
from search_spaces.table import Table, Tiling
from search_spaces.values import parse_choice

L2 = Literal["cold", "warm"]


class Refused(FieldError):
    """No kernel of that name or family takes the problem."""


@dataclass(frozen=True)
class Target:
    """One problem for one kernel on one chip, with its operands in the L2 cache (warm) or not (cold)."""

    soc: Soc
    kernel: Kernel
    problem: Problem
    l2: L2 = "cold"

    def stock(self) -> Tiling | None:
        return self._stock and dict(self._stock)

    @cached_property
    def _stock(self) -> Tiling | None:
        return self.kernel.stock(self.problem, self.soc)

    @property
    def has_model(self) -> bool:
        return self.kernel.has_model(self.soc)

    @property
    def bank_operator(self) -> str:
        if self.kernel.bank_operator is None:
            raise FieldError("kernel", f"{self.kernel.name} is not tiled from a knowledge bank")
        return self.kernel.bank_operator

    def violations(self, tiling: Tiling) -> dict[str, str]:
        return self.kernel.violations(self.problem, self.soc, tiling)

    def keep_legal(self, table: Table) -> Table:
        return self.kernel.keep_legal(self.problem, self.soc, table)

    def schedule(self, table: Table) -> Schedule:
        return self.kernel.schedule(self.problem, self.soc, table)


def parse_l2(value: object) -> L2:
    return cast(L2, parse_choice("l2", value, {"cold": "cold", "warm": "warm"}))


def targets_for(soc: Soc, kernel: str, problem: Problem, l2: L2 = "cold") -> list[Target]:
    """A target for each kernel of that name or family that takes the problem, or each one's reason."""
    reasons = {member: member.refusal(problem, soc) for member in kernels_named(kernel)}
    targets = [Target(soc, member, problem, l2) for member, reason in reasons.items() if reason is None]
    if not targets:
        names: defaultdict[str | None, list[str]] = defaultdict(list)
        for member, reason in reasons.items():
            names[reason].append(member.name)
        raise Refused("kernel", "; ".join(f"{', '.join(each)}: {reason}" for reason, each in names.items()))
    return targets

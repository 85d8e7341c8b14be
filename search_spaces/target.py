"""One thing to tune: the key of an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal, cast

from search_spaces.errors import FieldError
from search_spaces.kernel import Kernel
from search_spaces.problem import Problem
from search_spaces.registry import BUILT_IN_FAMILIES, KERNELS, kernels_named
from search_spaces.schedule import Schedule
from search_spaces.soc import Soc
from search_spaces.table import Table, Tiling
from search_spaces.values import parse_choice

L2 = Literal["cold", "warm"]
_MOST_REASONS = 2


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
    """Give a target for each kernel of that name or family that takes the problem.

    Where none does, raise `Refused` with one line that says why and names the kernels that would.
    """
    members = kernels_named(kernel)
    targets = [Target(soc, member, problem, l2) for member in members if not member.refusal(problem, soc)]
    if not targets:
        raise Refused("kernel", f"{_nearest_reasons(members, soc, problem)}; {who_would_take(soc, problem)}")
    return targets


def kernels_taking(soc: Soc, problem: Problem) -> list[Kernel]:
    """Give every registered kernel that takes the problem on that chip, CATLASS's first."""
    return [kernel for kernel in list(KERNELS.values()) if not kernel.refusal(problem, soc)]


def family_for(soc: Soc, problem: Problem) -> str | None:
    """Give the family to use when the user names none: CATLASS, or else the first built-in one that can."""
    built_in = (kernel for kernel in list(KERNELS.values()) if kernel.family in BUILT_IN_FAMILIES)
    return next((kernel.family for kernel in built_in if not kernel.refusal(problem, soc)), None)


def who_would_take(soc: Soc, problem: Problem) -> str:
    """Give the words that end a refusal: the names of the kernels that take the problem."""
    names = ", ".join(kernel.name for kernel in kernels_taking(soc, problem))
    if not soc.is_npu and not any(soc.arch in kernel.archs for kernel in list(KERNELS.values())):
        return f"{soc.name} takes only a kernel of your own, as in `tilewright tune --kernel FILE.toml`"
    return f"{names} would take it" if names else f"no kernel takes it on {soc.name}"


def _nearest_reasons(members: Sequence[Kernel], soc: Soc, problem: Problem) -> str:
    """Give the reasons of the members that come nearest to taking the problem. A family has many."""
    used = {pair.partition("=")[0] for pair in problem.key.split(",")[1:]}
    wanted = used & {feature for kernel in list(KERNELS.values()) for feature in kernel.features}

    def distance(kernel: Kernel) -> tuple[bool, bool, int, bool]:
        weights = kernel.weight_types.get(problem.dtype, (problem.dtype,))
        return (
            problem.dtype not in kernel.types or problem.weight_dtype not in weights,
            soc.arch not in kernel.archs,
            len(wanted - kernel.features),
            problem.out_dtype not in kernel.types.get(problem.dtype, ()),
        )

    least = min(map(distance, members))
    names: dict[str | None, str] = {}
    for member in members:
        if distance(member) == least:
            names.setdefault(member.refusal(problem, soc), member.name)
    return "; ".join(f"{name}: {reason}" for reason, name in islice(names.items(), _MOST_REASONS))

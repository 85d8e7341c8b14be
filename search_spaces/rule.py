"""A rule of a kernel: one expression that filters candidates, and says why a tiling is refused."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Bools, Table, Tiling


@dataclass(frozen=True)
class Capacity:
    """How much of something each tiling needs, and how much of it the chip has."""

    needed: Callable[[Problem, Soc, Table], Any]
    room: Callable[[Soc], int]
    unit: str


@dataclass(frozen=True)
class Rule:
    """A condition on a tiling. It may assume that the knobs are in range.

    `text` states the condition as it is when it holds, such as "l0_k is at most l1_k". Write a limit on a
    buffer or on the cores with `Rule.fits`, so that a refusal can give both sides of it.
    """

    name: str
    text: str
    holds: Callable[[Problem, Soc, Table], Bools]
    capacity: Capacity | None = None

    @classmethod
    def fits(
        cls,
        name: str,
        text: str,
        needed: Callable[[Problem, Soc, Table], Any],
        room: Callable[[Soc], int],
        unit: str = "bytes",
    ) -> "Rule":
        """Make the rule that what a tiling needs is at most what the chip has."""
        return cls(name, text, lambda p, soc, t: needed(p, soc, t) <= room(soc), Capacity(needed, room, unit))

    def through(self, convert: Callable[[Problem, Soc, Table], tuple[Problem, Table]]) -> "Rule":
        """Give this rule for a kernel whose problem or knobs must be converted before it applies."""

        def converted(function: Callable[[Problem, Soc, Table], Any]) -> Callable[[Problem, Soc, Table], Any]:
            def apply(p: Problem, soc: Soc, t: Table) -> Any:
                p, t = convert(p, soc, t)
                return function(p, soc, t)

            return apply

        capacity = self.capacity and replace(self.capacity, needed=converted(self.capacity.needed))
        return replace(self, holds=converted(self.holds), capacity=capacity)

    def explain(self, p: Problem, soc: Soc, tiling: Tiling) -> str:
        """Say how a tiling breaks the rule: what it needs and what there is, or else the knobs at fault."""
        t = _WatchedTable(tiling)
        if self.capacity:
            needed = ceil(np.max(self.capacity.needed(p, soc, t)))
            found = f"needs {needed:,} {self.capacity.unit} and has only {self.capacity.room(soc):,}"
        else:
            self.holds(p, soc, t)
            read = [f"{name}={value}" for name, value in tiling.items() if name in t.read]
            found = f"has {', '.join(read)}" if read else "does not meet it"
        return f"the rule is that {self.text}, but this tiling {found}"


class _WatchedTable(Table):
    """One tiling that notes which of its knobs are read."""

    def __init__(self, tiling: Tiling) -> None:
        super().__init__(tiling)
        self.read: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getattr__(name)

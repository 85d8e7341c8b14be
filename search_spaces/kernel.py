"""What every kernel states about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from search_spaces.errors import FieldError
from search_spaces.problem import Problem
from search_spaces.schedule import Schedule
from search_spaces.soc import Soc
from search_spaces.table import Bools, Table, Tiling
from search_spaces.values import is_blank, parse_int

Move = Callable[[Problem, Soc, Table], Table]
"""Gives each row again with every value of some knobs that goes with its other knobs."""

_FEATURES = {
    "batch": "a batch",
    "bias": "a bias",
    "groups": "groups",
    "quant": "scales (quant)",
    "format_a": "an A that is not ND",
    "format_b": "an NZ B",
    "format_c": "an NZ output",
    "sparse": "a sparse B",
    "tf32": "TF32",
    "ib_share": "IBShare",
    "intra_block": "intra-block summation",
}
_PLAIN = Problem(1, 1, 1)


@dataclass(frozen=True)
class Knob:
    name: str
    low: int = 1
    high: int = 65535


@dataclass(frozen=True)
class Rule:
    """One expression that both filters a table and explains a refusal. It may assume knobs in range."""

    name: str
    text: str
    holds: Callable[[Problem, Soc, Table], Bools]


@dataclass(frozen=True)
class Evidence:
    """What was checked against the outside world, in a phrase each."""

    rules: str
    model: str


class Kernel(ABC):
    """A program that can be tiled.

    Call `refusal` first: the other methods assume a problem that the kernel takes. `schedule`, `native`
    and `workspace_bytes` also assume legal tilings.

    The candidates are the `seeds` put through each of the `moves` in turn. Every row on the way is a whole
    tiling, with ordinary values where no move has been made yet, so a search can drop poor rows early.
    """

    name: str
    summary: str
    takes: str
    evidence: Evidence
    archs: tuple[int, ...]
    types: Mapping[str, tuple[str, ...]]
    """The output types for each input type."""
    features: frozenset[str] = frozenset()
    """The problem's fields, beyond shape, types and transposes, that may leave their defaults."""
    knobs: tuple[Knob, ...]
    rules: tuple[Rule, ...]
    moves: tuple[Move, ...]

    @abstractmethod
    def stock(self, p: Problem, soc: Soc) -> Tiling | None:
        """What a user gets without tuning, or None where that is closed code."""

    @abstractmethod
    def seeds(self, p: Problem, soc: Soc) -> Table:
        """One row for each choice that no move revisits. At least one is legal."""

    @abstractmethod
    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule: ...

    @abstractmethod
    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        """What the user pastes or loads, as JSON: always `language` and `text`, and any parts apart."""

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        return 0

    def limit(self, p: Problem, soc: Soc) -> str | None:
        """Why the kernel refuses a problem although `archs`, `types` and `features` allow it."""
        return None

    def refusal(self, p: Problem, soc: Soc) -> str | None:
        """Why the kernel cannot take this problem on this chip, or None."""
        if soc.arch not in self.archs:
            return f"does not run on {soc.arch_title}"
        for name, feature in _FEATURES.items():
            if name not in self.features and getattr(p, name) != getattr(_PLAIN, name):
                return f"does not take {feature}"
        if p.format_a == "vector" and "vector" not in self.features:
            return "does not take a vector A"
        if p.dtype not in self.types:
            return f"does not take {p.dtype}"
        if p.out_dtype not in self.types[p.dtype]:
            return f"does not give {p.out_dtype} from {p.dtype}"
        if p.dtype not in soc.multiplies_per_cycle:
            return f"{soc.arch_title} has no {p.dtype} cube"
        if p.tf32 and (p.dtype != "fp32" or "tf32" not in soc.multiplies_per_cycle):
            return "TF32 needs fp32 inputs on Ascend 950"
        return self.limit(p, soc)

    def __eq__(self, other: object) -> bool:
        """By name, so that a kernel is still itself after a trip to another process."""
        return isinstance(other, Kernel) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def knob_names(self) -> tuple[str, ...]:
        return tuple(knob.name for knob in self.knobs)

    def legal(self, p: Problem, soc: Soc, t: Table) -> Bools:
        legal = np.ones(len(t), dtype=np.bool_)
        for knob in self.knobs:
            legal &= (t.columns[knob.name] >= knob.low) & (t.columns[knob.name] <= knob.high)
        if not legal.all():
            legal[legal] = self.legal(p, soc, t.take(legal))
            return legal
        for rule in self.rules:
            legal &= rule.holds(p, soc, t)
        return legal

    def keep_legal(self, p: Problem, soc: Soc, t: Table) -> Table:
        legal = self.legal(p, soc, t)
        return t if legal.all() else t.take(legal)

    def violations(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, str]:
        """The text of each broken rule by its name."""
        if strays := [knob for knob in self.knobs if not knob.low <= tiling[knob.name] <= knob.high]:
            return {"RANGE": "; ".join(f"{knob.name} is from {knob.low} to {knob.high}" for knob in strays)}
        t = Table(tiling)
        return {rule.name: rule.text for rule in self.rules if not np.all(rule.holds(p, soc, t))}

    def candidates(self, p: Problem, soc: Soc, rows: int = 20_000) -> Iterator[Table]:
        """All candidates, which can be millions, in tables of at most `rows`."""

        def walk(table: Table, moves: tuple[Move, ...]) -> Iterator[Table]:
            table = self.keep_legal(p, soc, table)
            step = max(1, rows // 64) if moves else rows
            for start in range(0, len(table), step):
                part = table.take(slice(start, start + step))
                yield from walk(moves[0](p, soc, part), moves[1:]) if moves else (part,)

        return walk(self.seeds(p, soc), self.moves)

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        """Values for the knobs that a user may leave out."""
        return self.stock(p, soc) or {}

    def parse_tiling(self, p: Problem, soc: Soc, values: Mapping[str, object]) -> Tiling:
        """From text or JSON values by knob name. Blanks take their defaults; other names are ignored."""
        given = {
            name: parse_int(name, values[name]) for name in self.knob_names if not is_blank(values.get(name))
        }
        if len(given) < len(self.knobs):
            given = self.defaults(p, soc, given) | given
        for name in self.knob_names:
            if name not in given:
                raise FieldError(name, f"is required for {self.name}")
        return {name: given[name] for name in self.knob_names}

"""Users' kernels that are `like` a built-in one, whose problems, rules and cost model they start from."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from search_spaces.errors import FieldError
from search_spaces.kernel import Evidence, Kernel, Move
from search_spaces.kernels.user.definition import Definition
from search_spaces.kernels.user.grid import MOST_LISTED, crossed, grid, sampled
from search_spaces.kernels.user.plain import UserKernel
from search_spaces.problem import Problem
from search_spaces.schedule import Schedule
from search_spaces.soc import Soc
from search_spaces.table import Bools, Table, Tiling

_SEEDS_MOVED = 512


class AlikeKernel(UserKernel):
    """A tiling is legal if it meets the file's rules and stands for a legal tiling of `like`."""

    def __init__(self, definition: Definition, sources: str = "") -> None:
        super().__init__(definition, sources)
        assert definition.like is not None
        like = self.like = definition.like
        self.summary, self.takes = f"A user's kernel, like {like.name}", like.takes
        self.evidence = Evidence(f"those of {like.name}, and its author's", "no timings of this kernel")
        self.archs, self.types, self.weight_types = like.archs, like.types, like.weight_types
        self.features, self.toolchain_parts = like.features, like.toolchain_parts
        self.carries_over = self.has_baseline = False

    @abstractmethod
    def as_like(self, p: Problem, soc: Soc, t: Table) -> Table:
        """Give the tilings of `like` that these stand for."""

    def unsupported(self, p: Problem, soc: Soc) -> str | None:
        if not soc.is_npu:
            return f"it is like {self.like.name}, which needs an NPU: name the chip, or leave out `like`"
        return self.like.unsupported(p, soc) or self.limit(p, soc)

    def defect(self, p: Problem, soc: Soc) -> str | None:
        return self.like.defect(p, soc)

    def legal(self, p: Problem, soc: Soc, t: Table) -> Bools:
        legal = super().legal(p, soc, t)
        if legal.any():
            legal[legal] = self.like.legal(p, soc, self.as_like(p, soc, t.take(legal)))
        return legal

    def has_model(self, soc: Soc) -> bool:
        return self.like.has_model(soc)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return self.like.schedule(p, soc, self.as_like(p, soc, t))

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        return self.like.workspace_bytes(p, soc, self._one(p, soc, tiling))

    def _broken(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, str]:
        return super()._broken(p, soc, tiling) or self.like.violations(p, soc, self._one(p, soc, tiling))

    def _one(self, p: Problem, soc: Soc, tiling: Tiling) -> Tiling:
        return self.as_like(p, soc, Table(tiling)).row(0)


class MappedKernel(AlikeKernel):
    """Has only the file's knobs. `[as]` gives some of `like`'s from them; the rest take defaults."""

    def as_like(self, p: Problem, soc: Soc, t: Table) -> Table:
        given = {name: column for name, column in t.columns.items() if name in self.like.knob_names}
        for name, expression in self.definition.mapping.items():
            value = np.broadcast_to(expression.value(p, soc, t.columns), len(t))
            # What is no whole number is put out of every knob's range.
            given[name] = np.where((np.abs(value) < 2**31) & (value == np.floor(value)), value, -1)
        return with_defaults(self.like, p, soc, Table(given))

    def stock(self, p: Problem, soc: Soc) -> Tiling | None:
        """Take `[stock]`, and for any other knob the stock value of the knob of `like` that it sets."""
        theirs, values = self.like.stock(p, soc) or {}, self.definition.values
        sets = {expression.text: name for name, expression in reversed([*self.definition.mapping.items()])}
        known = {name: theirs[own] for name in values if (own := sets.get(name, name)) in theirs}
        known |= {name: listed[0] for name, listed in values.items() if len(listed) == 1}
        known |= self.definition.stock
        return {name: known[name] for name in values} if known.keys() == values.keys() else None


class NarrowedKernel(AlikeKernel):
    """Has `like`'s knobs and candidates. `[knobs]` narrows some of those knobs, and can add others."""

    def __init__(self, definition: Definition, sources: str = "") -> None:
        super().__init__(definition, sources)
        added = tuple(knob for knob in self.knobs if knob.name not in self.like.knob_names)
        self._added = {knob.name: definition.values[knob.name] for knob in added}
        self.knobs, self.cores_knob = (*self.like.knobs, *added), self.like.cores_knob
        self.moves = tuple(partial(self._moved, move) for move in self.like.moves)
        self.has_variants = self.like.has_variants and not added
        self.header_refusal = self.header_refusal or self.like.header_refusal
        # Only where nothing is narrowed do `like`'s tilings for any shape stay legal.
        restricts = definition.values or any(rule.names & {*"mnk", *rule.knobs} for rule in definition.rules)
        self.carries_over = self.like.carries_over and not (restricts or definition.stock)

    def as_like(self, p: Problem, soc: Soc, t: Table) -> Table:
        return Table({name: t.columns[name] for name in self.like.knob_names})

    def stock(self, p: Problem, soc: Soc) -> Tiling | None:
        if self.like.stock(p, soc) is None and not self.definition.stock:
            return None
        known = self.defaults(p, soc, self.definition.stock) | self.definition.stock
        return {name: known[name] for name in self.knob_names} if known.keys() >= self._knob_set else None

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        stated = self.definition.stock
        theirs = {name: value for name, value in (stated | given).items() if name not in self._added}
        first = {name: values[0] for name, values in self._added.items()}
        return first | self.like.defaults(p, soc, theirs) | stated

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        if self._added:
            return super().native(p, soc, tiling)
        return self.like.native(p, soc, tiling)

    def native_list(self, p: Problem, soc: Soc, tilings: Sequence[Tiling]) -> str:
        if self._added:
            return super().native_list(p, soc, tilings)
        return self.like.native_list(p, soc, tilings)

    def __getattr__(self, name: str) -> Any:
        """Give a header's template what only the built-in kernel has, such as its swizzle's type."""
        return getattr(self.definition.like, name)

    def header_template(self) -> str | None:
        return None if self._added else self.like.header_template()

    def resized(self, p: Problem, soc: Soc, t: Table) -> Table:
        return t.set(**self.like.resized(p, soc, self.as_like(p, soc, t)).columns)

    def safe_multiples(self, p: Problem) -> tuple[int, int, int]:
        return self.like.safe_multiples(p)

    def describe(self, tiling: Tiling) -> str:
        theirs = self.like.describe({name: tiling[name] for name in self.like.knob_names})
        return " ".join([theirs, *(f"{name}={tiling[name]}" for name in self._added)])

    def _proposed(self, p: Problem, soc: Soc) -> Table:
        """Join `like`'s seeds with the listed values, which those seeds need not have."""
        like, rules = self.like, self.definition.rules
        narrowed = {name: each for name, each in self.definition.values.items() if name not in self._added}
        seeds = like.keep_legal(p, soc, like.seeds(p, soc))
        listed = sampled(grid(narrowed, rules, p, soc)) if narrowed else None
        table = seeds
        if listed:
            table = Table.join([seeds, crossed(seeds, self._with_followers(p, soc, listed), MOST_LISTED)])
        if like.moves and (narrowed or rules):
            # A seed's ordinary depth may be ruled out, and another be allowed.
            moved = like.moves[0](p, soc, sampled(like.keep_legal(p, soc, table), _SEEDS_MOVED))
            table = Table.join([table, moved])
        kept = like.legal(p, soc, table)
        for name, values in narrowed.items():
            kept &= np.isin(table.columns[name], values)
        table = table.take(kept) if kept.any() else table
        return crossed(table, grid(self._added, rules, p, soc), MOST_LISTED) if self._added else table

    def _with_followers(self, p: Problem, soc: Soc, listed: Table) -> Table:
        """Add the knobs whose defaults follow the listed ones, as `l0_m` follows `l1_m`."""
        if self.like.stock(p, soc) is None:
            return listed
        whole = with_defaults(self.like, p, soc, listed)
        doubled = self.like.defaults(p, soc, {name: 2 * value for name, value in listed.row(0).items()})
        followers = {name: column for name, column in whole.columns.items() if column[0] != doubled[name]}
        return Table(followers | listed.columns)

    def _moved(self, move: Move, p: Problem, soc: Soc, t: Table) -> Table:
        """Make one of `like`'s moves, which knows nothing of the added knobs."""
        if not self._added or not len(t):
            return move(p, soc, t)
        added = Table({name: t.columns[name] for name in self._added})
        groups = np.unique(added.matrix(), axis=0, return_inverse=True)[1].ravel()
        parts = (np.flatnonzero(groups == group) for group in range(groups.max() + 1))
        return Table.join(
            move(p, soc, self.as_like(p, soc, t.take(rows))).set(**added.row(rows[0])) for rows in parts
        )


def with_defaults(like: Kernel, p: Problem, soc: Soc, given: Table) -> Table:
    """Complete rows that set only some of a built-in kernel's knobs."""
    distinct, places = np.unique(given.matrix(), axis=0, return_inverse=True)
    rows = [_whole(like, p, soc, tuple(zip(given.columns, row, strict=True))) for row in distinct.tolist()]
    columns = np.reshape(rows, (len(rows), len(like.knobs))).T
    return Table(dict(zip(like.knob_names, columns, strict=True))).take(places.ravel())


@lru_cache(1 << 15)
def _whole(like: Kernel, p: Problem, soc: Soc, given: tuple[tuple[str, int], ...]) -> tuple[int, ...]:
    values = like.defaults(p, soc, dict(given)) | dict(given)
    if missing := [name for name in like.knob_names if name not in values]:
        raise FieldError("as", f"expected {', '.join(missing)} too, for which {like.name} has no default")
    return tuple(values[name] for name in like.knob_names)

"""The table's filters and order, as they stand in the URL, and the rows and totals that they give."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from api.dashboard.answer_table import AnswerTable
from api.dashboard.links import parse_soc
from db.answers import TIERS
from db.browsing import Key
from search_spaces import FieldError, kernels_named
from search_spaces.problem import CHOICES
from search_spaces.table import Bools, Floats, Ints
from search_spaces.target import parse_l2
from search_spaces.values import parse_choice, parse_int, shown

SOURCES = {
    "measured": ("measured", "stale"),
    "stale": ("stale",),
    "predicted": ("neighbour", "model"),
    "neighbour": ("neighbour",),
    "model": ("model",),
}
_SIDE = re.compile(r"\*?|([0-9]{1,10})(?:-([0-9]{1,10}))?")


@dataclass(frozen=True)
class View:
    """A blank filter lets everything through. A `sort` that starts with a minus descends."""

    soc: str = ""
    kernel: str = ""
    dtype: str = ""
    shape: str = ""
    source: str = ""
    l2: str = ""
    workload: str = ""
    campaign: str = ""
    sort: str = "-total"

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> "View":
        given = {item.name: text for item in fields(cls) if (text := query.get(item.name, "").strip())}
        return cls(**{name: _PARSERS[name](text) for name, text in given.items()})

    @property
    def query(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value != getattr(View, name)}


@dataclass(frozen=True)
class Totals:
    """Of measured rows or of predicted ones, never of both. `gain` covers those that have a stock time."""

    problems: int
    calls: int
    time_us: float
    with_stock: int
    gain: float | None


class Selection:
    """The best answer of each problem among the chosen kernels, where it passes the other filters.

    Positions count within the selection. Its columns read by name.
    """

    def __init__(self, answer_table: AnswerTable, view: View) -> None:
        self.table = answer_table
        self._rows = np.flatnonzero(_passing(answer_table, view))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, column: str) -> NDArray[Any]:
        values = self.table.columns[column]
        return values if len(values) == len(self) else values.take(self._rows)

    def equal(self, column: str, word: str) -> Bools:
        return self.table.equal(column, word).take(self._rows)

    @cached_property
    def measured(self) -> Bools:
        return self["tier"] <= TIERS.index("stale")

    @cached_property
    def total_us(self) -> Floats:
        total: Floats = self["time_us"] * self["calls"]
        return total

    @property
    def is_mixed(self) -> bool:
        """Say whether it spans SoCs or L2 policies, and so can hold a problem more than once."""
        return len(self) > 0 and any(np.ptp(self[column]) for column in ("soc", "l2"))

    def keys(self, positions: Ints) -> list[Key]:
        return self.table.keys(self._rows[positions])

    def of_any_l2(self, positions: Ints) -> set[Key]:
        """Give the keys of those rows whose one timing answers under both L2 policies."""
        return set(self.keys(positions[self.table.columns["any_l2"][self._rows[positions]]]))

    def ordered(self, sort: str, start: int, stop: int) -> Ints:
        """Give one slice of the stable order, found without sorting the rest."""
        stop = min(stop, len(self))
        if start >= stop:
            return np.empty(0, np.int64)
        key = _SORT_KEYS[sort.removeprefix("-")](self) * (-1.0 if sort.startswith("-") else 1.0)
        head = np.partition(key, stop - 1)[:stop]
        low, high = np.partition(head, start)[start], head[-1]
        between = np.flatnonzero((key >= low) & (key <= high))
        before = np.count_nonzero(key < low)
        return between[np.argsort(key[between], kind="stable")[start - before : stop - before]]

    def totals(self) -> dict[str, Totals]:
        """Add up the `measured` rows and the `predicted` ones, where there are any."""
        calls, stock_us = self["calls"], self["stock_us"]
        terms = calls, self.total_us, calls * stock_us, self.total_us * (stock_us > 0)
        totals = {}
        for kind, chosen in (("measured", self.measured), ("predicted", ~self.measured)):
            if problems := int(np.count_nonzero(chosen)):
                weight = chosen.astype(np.float64)
                count, time_us, stock, tuned = (float(np.einsum("i,i", term, weight)) for term in terms)
                with_stock = int(np.count_nonzero(chosen & (stock_us > 0)))
                gain = stock / tuned if tuned else None
                totals[kind] = Totals(problems, round(count), time_us, with_stock, gain)
        return totals


_SORT_KEYS: dict[str, Callable[[Selection], NDArray[Any]]] = {
    "shape": lambda s: s["m"] * 2.0**36 + s["n"] * 2.0**18 + s["k"],
    "kernel": lambda s: s["kernel"],
    "source": lambda s: s["tier"],
    "time": lambda s: s["time_us"],
    "peak": lambda s: np.maximum(s["peak_us"], s["memory_us"]) / s["time_us"],
    "gain": lambda s: s["stock_us"] / s["time_us"],
    "calls": lambda s: s["calls"],
    "total": lambda s: s.total_us,
}


def _parse_sort(text: str) -> str:
    key = parse_choice("sort", text.removeprefix("-"), {name: name for name in _SORT_KEYS})
    return f"-{key}" if text.startswith("-") else key


_PARSERS: dict[str, Callable[[str], str]] = {
    "soc": lambda text: parse_soc(text).key,
    "kernel": str.lower,
    "dtype": lambda text: parse_choice("dtype", text, CHOICES["dtype"]),
    "shape": str,
    "source": lambda text: parse_choice("source", text, {name: name for name in SOURCES}),
    "l2": parse_l2,
    "workload": str,
    "campaign": lambda text: str(parse_int("campaign", text)),
    "sort": _parse_sort,
}


def _passing(answer_table: AnswerTable, view: View) -> Bools:
    c = answer_table.columns
    passing: Bools = c["leads"].copy()
    if view.kernel:
        is_one_kernel = len(kernels_named(view.kernel)) == 1
        passing = answer_table.has_kernel(view.kernel) & (c["leads_family"] | is_one_kernel)
    if not view.l2:
        passing &= ~(c["any_l2"] & answer_table.equal("l2", "warm"))
    for column in ("soc", "dtype", "l2"):
        if word := getattr(view, column):
            passing &= answer_table.equal(column, word)
    if view.source:
        passing &= _among(c["tier"], [TIERS.index(tier) for tier in SOURCES[view.source]])
    if view.shape:
        passing &= _of_shape(view.shape, c)
    return passing


def _among(column: NDArray[Any], codes: list[int]) -> Bools:
    among: Bools = np.logical_or.reduce([column == code for code in codes])
    return among


def _of_shape(pattern: str, c: Mapping[str, NDArray[Any]]) -> Bools:
    """Match a pattern. Each side is a number, a range or `*`. One side alone matches M, N or K."""
    sides = re.split("[xX×]", pattern.replace(" ", ""))
    matches = [match for side in sides if (match := _SIDE.fullmatch(side))]
    if len(matches) < len(sides) or len(sides) > 3:
        raise FieldError("shape", f"{shown(pattern)} is no pattern: write 4096, 16x*x4096 or 1-64x6144")
    ranges = [(int(match[1] or 0), int(match[2] or match[1] or 2**31)) for match in matches]
    alone = len(ranges) == 1
    tests = [
        (c[axis] >= low) & (c[axis] <= high)
        for axis, (low, high) in zip("mnk", ranges * 3 if alone else ranges, strict=False)
    ]
    fits: Bools = np.any(tests, axis=0) if alone else np.all(tests, axis=0)
    return fits

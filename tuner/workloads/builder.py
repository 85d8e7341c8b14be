"""Adds up calls and times as they are read, in memory that does not grow with their number."""

import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

from db.usage import Usage
from search_spaces import InputError, Problem
from tuner.workloads.profiles.chip import ChipClues
from tuner.workloads.workload import Entry, Skipped, Workload

MAX_PROBLEMS = 100_000
MAX_CALLS = 10**15
_EXACT_VALUES = 500
_BIN_WIDTH = 0.001
_NAMED_LAYERS = 4
_NO_MATMUL = "attention and convolutions use the cube, but are no matmuls to tile"


class Median:
    """Exact up to 500 distinct values. Later ones share bins, which puts it within 0.1%."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()
        self._first_in_bin: dict[int, float] = {}

    def add(self, value: float, count: int) -> None:
        if len(self._counts) >= _EXACT_VALUES and value not in self._counts:
            value = self._first_in_bin.setdefault(math.floor(math.log(value) / _BIN_WIDTH), value)
        self._counts[value] += count

    def value(self) -> float | None:
        if not self._counts:
            return None
        values = sorted(self._counts)
        ranks = list(accumulate(self._counts[value] for value in values))
        low, high = (values[bisect_left(ranks, (ranks[-1] + extra) // 2)] for extra in (1, 2))
        return round((low + high) / 2, 9)


@dataclass
class _Sum:
    calls: int = 0
    total_us: float | None = None
    median: Median = field(default_factory=Median)
    op_types: set[str] = field(default_factory=set)
    assumed: dict[str, None] = field(default_factory=dict)
    layers: dict[str, None] = field(default_factory=dict)
    is_part: bool = False

    def count(self, calls: int, time_us: float | None) -> None:
        self.calls += calls
        if self.calls > MAX_CALLS:
            raise InputError(f"one problem has more than the limit of {MAX_CALLS:,} calls")
        if time_us:
            self.total_us = (self.total_us or 0) + calls * time_us
            self.median.add(time_us, calls)


class WorkloadBuilder:
    """Equal problems merge, and keep the order in which they first came."""

    def __init__(self) -> None:
        self._problems: dict[Problem, _Sum] = {}
        self._skipped: dict[tuple[str, str], _Sum] = {}
        self._profiled_us = 0.0
        self._notes: dict[str, None] = {}
        self.chip_clues = ChipClues()

    def add(
        self,
        problem: Problem,
        calls: int = 1,
        time_us: float | None = None,
        op_type: str = "",
        assumed: tuple[str, ...] = (),
        layer: str = "",
        is_part: bool = False,
    ) -> None:
        total = self._problems.get(problem) or self._problems.setdefault(problem, self._new_sum())
        total.count(calls, time_us)
        total.assumed.update(dict.fromkeys(assumed))
        total.is_part |= is_part
        if op_type:
            total.op_types.add(op_type)
        if layer and len(total.layers) < _NAMED_LAYERS:
            total.layers[layer] = None

    def skip(self, name: str, reason: str, calls: int = 1, time_us: float | None = None) -> None:
        key = name, reason
        total = self._skipped.get(key) or self._skipped.setdefault(key, self._new_sum())
        total.count(calls, time_us)

    def add_other_cube_work(self, name: str, time_us: float) -> None:
        self.skip(name, _NO_MATMUL, time_us=time_us)

    def note(self, *notes: str) -> None:
        self._notes.update(dict.fromkeys(notes))

    def add_profiled(self, time_us: float) -> None:
        self._profiled_us += time_us

    def workload(self) -> Workload:
        entries = tuple(
            Entry(
                problem,
                Usage(total.calls, total.median.value(), "/".join(sorted(total.op_types))),
                tuple(total.assumed),
                total.total_us,
                tuple(total.layers),
                total.is_part,
            )
            for problem, total in self._problems.items()
        )
        listed = tuple(
            Skipped(name, total.calls, reason, total.total_us)
            for (name, reason), total in self._skipped.items()
        )
        return Workload(
            entries,
            tuple(item for item in listed if item.reason != _NO_MATMUL),
            self._profiled_us or None,
            tuple(self._notes),
            tuple(item for item in listed if item.reason == _NO_MATMUL),
            self.chip_clues.chip(),
        )

    def _new_sum(self) -> _Sum:
        if len(self._problems) + len(self._skipped) >= MAX_PROBLEMS:
            raise InputError(f"a workload holds at most {MAX_PROBLEMS:,} distinct problems: split it")
        return _Sum()

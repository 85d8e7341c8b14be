"""What the measurements of one problem and kernel say about each tiling, whatever order they came in."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

import sqlalchemy as sa

from db import Measurement, Status, measurements, toolchains
from search_spaces import Target, Tiling
from search_spaces.toolchain import CurrentToolchain, Parts, relevant_parts

Key = tuple[tuple[str, int], ...] | None
"""A tiling that can be hashed. None is the vendor's own."""

HOST_FAULTS = (Status.COMPILE_ERROR, Status.CRASH, Status.TIMEOUT)
"""What a broken compiler or a sick device makes of a good tiling."""
TOOLCHAIN_FAULTS = (Status.COMPILE_ERROR, Status.NOT_APPLIED)
"""What another toolchain may well cure."""
BEST_METHOD = "task_duration"
"""Timing by the profiler's task durations, as the vendor's tools do."""
_OUTAGE_TRIALS = 4
_SIGMA_PER_MAD = 1.4826


def key_of(tiling: Tiling | None) -> Key:
    return None if tiling is None else tuple(sorted(tiling.items()))


@dataclass(frozen=True)
class MeasuredTime:
    """One tiling over all of its measurements."""

    tiling: Tiling | None
    time_us: float
    count: int
    error: float
    """The standard error of `time_us` as a share of it, and 0 where nothing shows the spread."""


@dataclass(frozen=True)
class Comparable:
    """Times that were taken under equal conditions."""

    timed: dict[Key, MeasuredTime]
    conditions: Measurement
    """One of their rows, for its L2 policy, toolchain, method and load."""


@dataclass(frozen=True)
class Results:
    """All rows of one chip, kernel and problem, under every L2 policy and core limit, oldest first."""

    rows: Sequence[Measurement]
    toolchain: CurrentToolchain

    @classmethod
    def read(
        cls, connection: sa.Connection, target: Target, toolchain: CurrentToolchain | None = None
    ) -> "Results":
        soc, kernel = target.soc, target.kernel
        rows = measurements.of_soc(connection, soc, problem=target.problem.key, kernel=kernel.name)
        return cls(list(map(_completed, rows)), toolchain or toolchains.current(connection, soc, kernel))

    @cached_property
    def failed(self) -> frozenset[Key]:
        """The tilings that must not be served."""
        ran = defaultdict(list)
        faults = defaultdict(list)
        for row in self.rows:
            if row.status == Status.OK:
                ran[key_of(row.tiling)].append(row.toolchain)
            elif row.status in HOST_FAULTS and row.host:
                faults[row.host, row.toolchain].append(row)
        doubted = {row.fingerprint for rows in faults.values() if looks_like_outage(rows) for row in rows}
        return frozenset(
            key_of(row.tiling)
            for row in self.rows
            if row.status != Status.OK
            and self._bars(row, ran[key_of(row.tiling)], row.fingerprint in doubted)
        )

    def _bars(self, failure: Measurement, ran_under: list[str], in_outage: bool) -> bool:
        """Say whether a failure still counts, given the toolchains under which its tiling ran well."""
        current = self.toolchain
        if current.is_other_source(failure.toolchain):
            return False
        if failure.tiling is None and current.is_stale(failure.toolchain):
            return False  # Another CANN chooses another tiling.
        since = [text for text in ran_under if current.recency(text) >= current.recency(failure.toolchain)]
        if in_outage:
            return not since
        if failure.status not in TOOLCHAIN_FAULTS or not failure.toolchain:
            return True
        if failure.status == Status.NOT_APPLIED:
            own = relevant_parts(failure.kernel, failure.toolchain)
            since = [text for text in since if relevant_parts(failure.kernel, text) != own]
        return not any(since)

    def comparable(self, target: Target) -> Comparable | None:
        """Give the times that may serve the target, under the best conditions that have any."""
        groups = defaultdict(list)
        for row in legal_rows(target, self.rows):
            if (
                row.status == Status.OK
                and row.l2 in (target.l2, None)
                and key_of(row.tiling) not in self.failed
            ):
                groups[conditions_of(row)].append(row)
        found = (
            Comparable(
                measured_times(rows), max(rows, key=lambda row: (row.toolchain, row.problem.active_groups))
            )
            for _, rows in sorted(groups.items())
        )
        return max(found, key=self._standing, default=None)

    def _standing(self, times: Comparable) -> tuple[object, ...]:
        row = times.conditions
        return (
            not self.toolchain.is_stale(row.toolchain),
            row.l2 is not None,
            row.problem.loaded_groups,
            bool(row.toolchain),
            self.toolchain.recency(row.toolchain),
            row.method == BEST_METHOD,
            -min(each.time_us for each in times.timed.values()),
        )


def conditions_of(row: Measurement) -> tuple[str, Parts, str, int]:
    """Give what two timings must share to be compared: L2 policy, toolchain, method and load."""
    return row.l2 or "", relevant_parts(row.kernel, row.toolchain), row.method, row.problem.loaded_groups


def _completed(row: Measurement) -> Measurement:
    tiling = row.tiling and row.kernel.completed(row.problem, row.soc, row.tiling)
    return row if tiling is row.tiling else replace(row, tiling=tiling)


def looks_like_outage(faults: Sequence[Measurement]) -> bool:
    """Say whether one host's faults point at the host: many of them, or the stock tiling's and another."""
    has_stock = any(row.tiling == Target(row.soc, row.kernel, row.problem).stock() for row in faults)
    if has_stock and faults[0].kernel.own_versions:
        return True  # The search of a user's kernel stops at this fault, so no second one follows.
    return len(faults) >= (2 if has_stock else _OUTAGE_TRIALS)


def has_vendor_stock(target: Target) -> bool:
    """Say whether a timing of CANN's own tiling holds for the target. It is taken on the whole chip."""
    is_whole_chip = target.soc.cube_cores == target.soc.chip_cores
    return target.kernel.has_baseline and is_whole_chip and target.stock() is None


def holds_under_limit(target: Target, tiling: Tiling | None, cube_cores: int) -> bool:
    """Say whether a time that was taken with that many cores at hand holds for the target's.

    A tiling that names its cores runs the same wherever it is legal. Any other takes all that there are.
    A search on fewer cores never tried the rest, so it says too little about more.
    """
    if tiling is not None and target.kernel.cores_knob:
        return cube_cores >= target.soc.cube_cores
    return cube_cores == target.soc.cube_cores


def legal_rows(target: Target, rows: Sequence[Measurement]) -> list[Measurement]:
    """Keep the rows whose tilings meet today's rules and whose times hold under the target's core limit."""
    tilings = {key_of(row.tiling): row.tiling for row in rows}
    legal = {
        key
        for key, tiling in tilings.items()
        if (has_vendor_stock(target) if tiling is None else not target.violations(tiling))
    }
    return [
        row
        for row in rows
        if key_of(row.tiling) in legal and holds_under_limit(target, row.tiling, row.soc.cube_cores)
    ]


def measured_times(rows: Iterable[Measurement]) -> dict[Key, MeasuredTime]:
    """Give each tiling's median over its good rows, in the order of their first rows."""
    groups: dict[Key, list[Measurement]] = defaultdict(list)
    for row in rows:
        if row.status == Status.OK:
            groups[key_of(row.tiling)].append(row)
    return {key: _measured_time(group) for key, group in groups.items()}


def _measured_time(rows: Sequence[Measurement]) -> MeasuredTime:
    times_us = [row.time_us for row in rows if row.time_us is not None]
    samples_us = [sample for row in rows for sample in row.samples_us]
    error = max(_relative_error(times_us), _relative_error(samples_us))
    return MeasuredTime(rows[0].tiling, median(times_us), len(rows), error)


def _relative_error(values: Sequence[float]) -> float:
    if not values or not (middle := median(values)):
        return 0.0
    spread = _SIGMA_PER_MAD * median(abs(value - middle) for value in values)
    return spread / middle / math.sqrt(len(values))

"""What the measurements of one target say about each tiling."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

import sqlalchemy as sa

from db import Measurement, Status, measurements
from search_spaces import Table, Target, Tiling

Key = tuple[tuple[str, int], ...] | None
"""A tiling that can be hashed."""

_SIGMA_PER_MAD = 1.4826
_HOST_FAULTS = (Status.COMPILE_ERROR, Status.CRASH, Status.TIMEOUT)
"""What a broken compiler or a sick device makes of a good tiling."""
_OUTAGE_TRIALS = 4


def key_of(tiling: Tiling | None) -> Key:
    return None if tiling is None else tuple(sorted(tiling.items()))


@dataclass(frozen=True)
class Timing:
    """One tiling over all of its measurements."""

    tiling: Tiling | None
    time_us: float
    count: int
    error: float
    """The standard error of `time_us` as a share of it, and 0 where nothing shows the spread."""


def read_rows(connection: sa.Connection, target: Target) -> list[Measurement]:
    """Under every L2 policy, oldest first: a wrong result under one is wrong under the other."""
    problem, kernel = target.problem.key, target.kernel.name
    return list(measurements.of_soc(connection, target.soc, problem=problem, kernel=kernel))


def failures(rows: Sequence[Measurement], toolchain: str) -> set[Key]:
    """The tilings that cannot win under this toolchain, from rows that are oldest first and may repeat."""
    rows = list({row.fingerprint: row for row in rows}.values())
    doubted = outage_rows(rows)
    ran = {(key_of(row.tiling), row.toolchain) for row in rows if row.status == Status.OK and row.toolchain}
    failed: set[Key] = set()
    suspended: set[Key] = set()
    for row in rows:
        key = key_of(row.tiling)
        if row.status == Status.OK:
            suspended.discard(key)
        elif row.status == Status.COMPILE_ERROR and (key, row.toolchain) in ran:
            continue
        elif _holds_under(row, toolchain):
            (suspended if row.fingerprint in doubted else failed).add(key)
    return failed | suspended


def _holds_under(failure: Measurement, toolchain: str) -> bool:
    """Whether a tiling compiles, CANN takes a bank row or its own tiling runs is a fact of one toolchain."""
    if failure.tiling is None or failure.status == Status.NOT_APPLIED:
        return failure.toolchain == toolchain
    if failure.status == Status.COMPILE_ERROR and toolchain:
        return failure.toolchain in (toolchain, "")
    return True


def outage_rows(rows: Iterable[Measurement]) -> set[str]:
    """The fingerprints of failures that look like their host's: many in a row, or stock's and another."""
    by_host = defaultdict(list)
    for row in rows:
        if row.host:
            by_host[row.host, row.toolchain].append(row)
    streaks = [
        list(streak)
        for of_host in by_host.values()
        for faulty, streak in groupby(of_host, key=lambda row: row.status in _HOST_FAULTS)
        if faulty
    ]
    return {
        row.fingerprint
        for streak in streaks
        if len(streak) >= (2 if any(map(_is_stock, streak)) else _OUTAGE_TRIALS)
        for row in streak
    }


def _is_stock(row: Measurement) -> bool:
    return row.tiling == Target(row.soc, row.kernel, row.problem).stock()


def has_vendor_stock(target: Target) -> bool:
    """Whether a timing of CANN's own tiling holds for the target. It is taken on the whole chip."""
    return target.stock() is None and target.soc.cube_cores == target.soc.chip_cores


def same_load(row: Measurement, target: Target) -> bool:
    """The number of active groups is outside a problem's key, but times under two of them do not compare."""
    return row.problem.loaded_groups == target.problem.loaded_groups


def legal_rows(target: Target, rows: Sequence[Measurement]) -> list[Measurement]:
    tilings = [row.tiling for row in rows if row.tiling is not None]
    legal = {key_of(tiling) for tiling in target.keep_legal(Table.of(tilings))} if tilings else set()
    if has_vendor_stock(target):
        legal.add(None)
    return [row for row in rows if key_of(row.tiling) in legal]


def timings(rows: Iterable[Measurement], failed: set[Key]) -> dict[Key, Timing]:
    """For each tiling that has not failed, in the order of their first rows."""
    groups: dict[Key, list[Measurement]] = defaultdict(list)
    for row in rows:
        if row.status == Status.OK and (key := key_of(row.tiling)) not in failed:
            groups[key].append(row)
    return {key: _timing(group) for key, group in groups.items()}


def _timing(rows: Sequence[Measurement]) -> Timing:
    times_us = [row.time_us for row in rows if row.time_us is not None]
    samples_us = [sample for row in rows for sample in row.samples_us]
    error = max(_relative_error(times_us), _relative_error(samples_us))
    return Timing(rows[0].tiling, median(times_us), len(rows), error)


def _relative_error(values: Sequence[float]) -> float:
    if not values or not (middle := median(values)):
        return 0.0
    spread = _SIGMA_PER_MAD * median(abs(value - middle) for value in values)
    return spread / middle / math.sqrt(len(values))

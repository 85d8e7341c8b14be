"""What the measurements of one target say about each tiling."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import sqlalchemy as sa

from db import Measurement, Status, measurements
from search_spaces import Table, Target, Tiling

Key = tuple[tuple[str, int], ...] | None
"""A tiling that can be hashed."""

_SIGMA_PER_MAD = 1.4826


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


def failures(rows: Iterable[Measurement], toolchain: str) -> set[Key]:
    """The tilings that can never win.

    Whether CANN takes a bank row, and whether its own tiling runs, is a fact about one toolchain only.
    """
    return {
        key_of(row.tiling)
        for row in rows
        if row.status != Status.OK
        and (row.toolchain == toolchain or (row.tiling is not None and row.status != Status.NOT_APPLIED))
    }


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

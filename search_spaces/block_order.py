"""Which tile a task is, and which core a tile falls to, in closed form."""

from typing import Any

import numpy as np

from search_spaces.schedule import Order
from search_spaces.table import Ints

Whole = Any
"""An integer, or an array of them."""


def strip_tile(
    task: Whole, tiles_m: Whole, tiles_n: Whole, offset: Whole, direction: Whole
) -> tuple[Ints, Ints]:
    """The tile row and column of a task under CATLASS's `GemmIdentityBlockSwizzle<offset, direction>`."""
    turn = direction * (tiles_n - tiles_m)
    across, along = tiles_m + turn, tiles_n - turn
    strip, rest = np.divmod(task % (across * along), offset * along)
    step, lane = np.divmod(rest, np.minimum(offset, across - strip * offset))
    p, q = strip * offset + lane, np.where(strip & 1, along - 1 - step, step)
    return np.where(direction, q, p), np.where(direction, p, q)


def core_of_tile(row: Ints, column: Ints, grid: Ints) -> Ints:
    """`grid` stacks tiles_m, tiles_n, order, window_m, window_n and cores, with an entry for each tile."""
    strips = grid[2] <= Order.STRIPS_N
    if strips.all():
        return _core_in_strips(row, column, grid)
    core = np.empty_like(row)
    core[strips] = _core_in_strips(row[strips], column[strips], grid[:, strips])
    core[~strips] = _core_in_windows(row[~strips], column[~strips], grid[:, ~strips])
    return core


def _core_in_strips(row: Ints, column: Ints, grid: Ints) -> Ints:
    tiles_m, tiles_n, order, window_m, window_n, cores = grid
    by_n = order == Order.STRIPS_N
    p, q, across, along, offset = np.where(
        by_n, (column, row, tiles_n, tiles_m, window_n), (row, column, tiles_m, tiles_n, window_m)
    )
    strip, lane = np.divmod(p, offset)
    step = np.where(strip & 1, along - 1 - q, q)
    task = strip * offset * along + step * np.minimum(offset, across - strip * offset) + lane
    core: Ints = task % cores
    return core


def _core_in_windows(row: Ints, column: Ints, grid: Ints) -> Ints:
    tiles_m, tiles_n, order, window_m, window_n, cores = grid
    band, r = np.divmod(row, window_m)
    c = column % window_n
    a, b = np.minimum(window_m, tiles_m - (row - r)), np.minimum(window_n, tiles_n - (column - c))
    columns_before = np.where(band & 1, tiles_n - (column - c) - b, column - c)
    first_core = ((row - r) * tiles_n + a * columns_before) % cores
    in_runs = _core_of_run(np.where(order == Order.ROW_RUNS, r * b + c, c * a + r), a * b, first_core, cores)
    return np.where(order == Order.DIAGONAL, (first_core + _diagonal_place(r, c, a, b)) % cores, in_runs)


def _core_of_run(index: Ints, tasks: Ints, first_core: Ints, cores: Ints) -> Ints:
    """Runs go in core order. The cores from `first_core` on, wrapping round, have one task more."""
    short, extra = np.divmod(tasks, cores)
    wrapped = np.maximum(first_core + extra - cores, 0)
    core = np.zeros_like(index)
    for count, length in ((wrapped, short + 1), (first_core - wrapped, short), (extra - wrapped, short + 1)):
        core += np.where(index >= count * length, count, np.maximum(index, 0) // np.maximum(length, 1))
        index = index - count * length
    core += np.maximum(index, 0) // np.maximum(short, 1)
    return core


def _diagonal_place(r: Ints, c: Ints, a: Ints, b: Ints) -> Ints:
    """The p with p mod a = r and (p + p div lcm(a, b)) mod b = c, by the Chinese remainder theorem."""
    shared = np.gcd(a, b)
    laps, lap = np.divmod(c - r, shared)
    modulus = b // shared
    place: Ints = lap * a * modulus + r + a * (laps * _inverse(a // shared, modulus) % modulus)
    return place


def _inverse(value: Ints, modulus: Ints) -> Ints:
    """The extended Euclidean algorithm, for coprime pairs."""
    old, new = np.stack([value, np.ones_like(value)]), np.stack([modulus, np.zeros_like(value)])
    while (live := new[0] > 0).any():
        rest = old - old[0] // np.maximum(new[0], 1) * new
        old, new = np.where(live, new, old), np.where(live, rest, new)
    inverse: Ints = old[1]
    return inverse

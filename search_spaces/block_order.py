"""Which tile a task is, and which core a tile falls to, in closed form.

The cost model compiles these functions, so all but `core_of_tile` keep to the Python that numba takes.
"""

import numpy as np

from search_spaces.problem import Problem
from search_spaces.schedule import Order, ScheduleRow
from search_spaces.table import Ints


def strip_tile(task: int, tiles_m: int, tiles_n: int, offset: int, order: int) -> tuple[int, int]:
    """Give a task's tile row and column in a strip order, such as CATLASS's `GemmIdentityBlockSwizzle`."""
    across, along = (tiles_n, tiles_m) if order == Order.STRIPS_N else (tiles_m, tiles_n)
    strip, lanes = _strip(task // along, across, offset, order)
    rest = task - strip * offset * along
    step = rest // lanes
    p, q = strip * offset + rest - step * lanes, along - 1 - step if strip & 1 else step
    return (q, p) if order == Order.STRIPS_N else (p, q)


def _strip(line: int, lines: int, offset: int, order: int) -> tuple[int, int]:
    """Give the strip that a line of tiles lies in, and how many lines it has."""
    strip = line // offset
    if order == Order.ASWT and (strip + 2) * offset > lines:
        strip = max(lines // offset - 1, 0)
        return strip, lines - strip * offset
    return strip, min(offset, lines - strip * offset)


def tail_pieces(p: Problem, s: ScheduleRow, tiles: int) -> tuple[int, int]:
    """Give how many pieces ASWT cuts each of a last wave's tiles into, along M and along N."""
    rows, columns = (p.m - 1) % s.task_m + 1, (p.n - 1) % s.task_n + 1
    room = s.cores // tiles if tiles else 1
    down, across = min(rows, room), min(columns, room)
    while down * across > room:
        if down >= across:
            down -= 1
        else:
            across -= 1
    return -(-rows // -(-rows // down)), -(-columns // -(-columns // across))


def core_of_tile(row: Ints, column: Ints, grid: Ints) -> Ints:
    """Give each tile's core. `grid` stacks tiles_m, tiles_n, order, window_m, window_n and cores for each."""
    return np.array(list(map(tile_core, row.tolist(), column.tolist(), *grid.tolist())))


def tile_core(
    row: int, column: int, tiles_m: int, tiles_n: int, order: int, window_m: int, window_n: int, cores: int
) -> int:
    """Give the core that one tile falls to."""
    if order <= Order.STRIPS_N or order == Order.ASWT:
        p, q, across, along, offset = row, column, tiles_m, tiles_n, window_m
        if order == Order.STRIPS_N:
            p, q, across, along, offset = column, row, tiles_n, tiles_m, window_n
        strip, lanes = _strip(p, across, offset, order)
        step = along - 1 - q if strip & 1 else q
        return (strip * offset * (along - 1) + step * lanes + p) % cores
    band, c = row // window_m, column % window_n
    top, left = band * window_m, column - c
    r, a, b = row - top, min(window_m, tiles_m - top), min(window_n, tiles_n - left)
    first_core = (top * tiles_n + a * (tiles_n - left - b if band & 1 else left)) % cores
    if order == Order.DIAGONAL:
        return (first_core + _diagonal_place(r, c, a, b)) % cores
    return _core_of_run(r * b + c if order == Order.ROW_RUNS else c * a + r, a * b, first_core, cores)


def _core_of_run(index: int, tasks: int, first_core: int, cores: int) -> int:
    """Give the core of a run's task. The cores from `first_core` on, wrapping round, have one task more."""
    short, extra = tasks // cores, tasks % cores
    for core in range(cores):
        index -= short + (first_core <= core < first_core + extra or core < first_core + extra - cores)
        if index < 0:
            return core
    return cores - 1


def _diagonal_place(r: int, c: int, a: int, b: int) -> int:
    """Give the p with p mod a = r and (p + p div lcm(a, b)) mod b = c, by the Chinese remainder theorem."""
    shared, rest, inverse, next_inverse = a, b, 1, 0
    while rest:  # The extended Euclidean algorithm.
        times = shared // rest
        shared, rest = rest, shared - times * rest
        inverse, next_inverse = next_inverse, inverse - times * next_inverse
    modulus = b // shared
    return (c - r) % shared * a * modulus + r + a * ((c - r) // shared * inverse % modulus)

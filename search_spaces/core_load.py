"""The work that falls to each core under the real block order, at a cost that no problem size raises.

The cost model compiles these functions, so all but `core_load` keep to the Python that numba takes.
"""

from dataclasses import dataclass

import numpy as np

from search_spaces.block_order import strip_tile, tail_pieces, tile_core
from search_spaces.problem import Problem
from search_spaces.schedule import Order, Schedule, ScheduleRow, Split
from search_spaces.table import Floats

KINDS = 4
"""A task is full (0), in the last tile row (1), in the last tile column (2) or in both (3).

The pieces of such tiles under `Split.TAIL` are kinds 4 to 7.
"""
EXACT_EDGE_TILES = 960
"""Up to this many tiles of an edge are placed one by one. Those of a longer edge stand for the rest."""

PER_TASK, PER_K, BUSY, _PASS_PER_TASK, _PASS_PER_K, LOAD_ROWS = range(6)
"""The rows of the sheet that `add_up_cores` works on. The first two are by kind, and the rest by core."""


@dataclass(frozen=True)
class CoreLoad:
    """By candidate, core and kind of tile: how many tasks, and the sum of their K."""

    tasks: Floats
    depth: Floats


def core_load(s: Schedule) -> CoreLoad:
    """Count each core's tasks, by giving a cost of 1 to one kind at a time."""
    cores = int(s.cores.max(initial=1))
    load = np.zeros((2, len(s), cores, KINDS))
    for cost, index, kind in np.ndindex(2, len(s), KINDS):
        sheet = np.zeros((LOAD_ROWS, max(cores, 2 * KINDS)))
        sheet[cost, [kind, KINDS + kind]] = 1
        add_up_cores(s.problem, s.row(index), sheet)
        load[cost, index, :, kind] = sheet[BUSY, :cores]
    return CoreLoad(load[PER_TASK], load[PER_K])


def add_up_cores(p: Problem, s: ScheduleRow, sheet: Floats) -> None:
    """Fill the sheet's `BUSY` row, given what each kind of task costs once and for each element of its K."""
    tiles_m, tiles_n = -(-p.m // s.task_m), -(-p.n // s.task_n)
    tiles, passes = tiles_m * tiles_n, s.split_k * p.batch
    cores, shift = (1, 1) if s.split == Split.PER_CORE else (s.cores, tiles % s.cores)
    _one_pass(s, tiles_m, tiles_n, cores, sheet)
    for core in range(s.cores):
        sheet[BUSY, core] = 0.0
    # Each batch or slice repeats the pass `shift` cores further on, which recurs after `s.cores` passes.
    units = -(-p.k // s.split_unit)
    for number in range(min(passes, s.cores)):
        repeats = _dealt(passes, s.cores, number)
        depth = repeats * p.k
        if s.split_k > 1:
            own = repeats * (units // s.split_k) + _dealt(units % s.split_k, s.cores, number)
            is_last = number == (s.split_k - 1) % s.cores
            depth = own * s.split_unit - is_last * (units * s.split_unit - p.k)
        first = number * shift % s.cores
        for core in range(min(cores, tiles)):
            landing = first + core - s.cores * (first + core >= s.cores)
            sheet[BUSY, landing] += repeats * sheet[_PASS_PER_TASK, core] + depth * sheet[_PASS_PER_K, core]
    if s.split == Split.STREAM or s.split == Split.TAIL:
        _share_last_wave(p, s, tiles_m, tiles_n, sheet)


def _dealt(count: int, cores: int, core: int) -> int:
    """Give how many of `count` things a core gets in a round-robin."""
    return (count - core + cores - 1) // cores


def _one_pass(s: ScheduleRow, tiles_m: int, tiles_n: int, cores: int, sheet: Floats) -> None:
    """Add up one batch and one slice. Every order deals equal counts, so only edge tiles are placed."""
    waves, extra = tiles_m * tiles_n // cores, tiles_m * tiles_n % cores
    for core in range(cores):
        sheet[_PASS_PER_TASK, core] = (waves + (core < extra)) * sheet[PER_TASK, 0]
        sheet[_PASS_PER_K, core] = (waves + (core < extra)) * sheet[PER_K, 0]
    for kind in range(1, KINDS):
        per_task, per_k = sheet[PER_TASK, kind] - sheet[PER_TASK, 0], sheet[PER_K, kind] - sheet[PER_K, 0]
        if per_task == 0 and per_k == 0:
            continue
        length = tiles_n - 1 if kind == 1 else tiles_m - 1 if kind == 2 else 1
        placed = min(length, EXACT_EDGE_TILES)
        for place in range(placed):
            row, column = tiles_m - 1 if kind & 1 else place, tiles_n - 1 if kind & 2 else place
            core = tile_core(row, column, tiles_m, tiles_n, s.order, s.window_m, s.window_n, cores)
            sheet[_PASS_PER_TASK, core] += per_task * (length / placed)
            sheet[_PASS_PER_K, core] += per_k * (length / placed)


def _share_last_wave(p: Problem, s: ScheduleRow, tiles_m: int, tiles_n: int, sheet: Floats) -> None:
    """Replace the whole tiles of a partial last wave by their pieces, or by equal shares of their K steps."""
    tiles, steps = tiles_m * tiles_n, -(-p.k // s.split_unit)
    cut, offset = tiles * p.batch % s.cores, s.window_n if s.order == Order.STRIPS_N else s.window_m
    down, across = tail_pieces(p, s, cut) if s.split == Split.TAIL else (1, 1)
    sharer, left = 0, -(-cut * steps // s.cores)
    for place in range(cut):
        row, column = strip_tile((place - cut) % tiles, tiles_m, tiles_n, offset, s.order)
        kind = (row == tiles_m - 1) + 2 * (column == tiles_n - 1)
        sheet[BUSY, place] -= sheet[PER_TASK, kind] + p.k * sheet[PER_K, kind]
        if s.split == Split.TAIL:
            rows, columns = min(s.task_m, p.m - row * s.task_m), min(s.task_n, p.n - column * s.task_n)
            cost = sheet[PER_TASK, KINDS + kind] + p.k * sheet[PER_K, KINDS + kind]
            for piece in range(down * across):
                top, side = piece % down * -(-rows // down), piece // down * -(-columns // across)
                sheet[BUSY, place * down * across + piece] += cost * (top < rows and side < columns)
            continue
        done = 0
        while done < steps:
            taken = min(left, steps - done)
            depth = min(taken * s.split_unit, p.k - done * s.split_unit)
            sheet[BUSY, sharer] += sheet[PER_TASK, kind] + depth * sheet[PER_K, kind]
            done, left = done + taken, left - taken
            if left == 0:
                sharer += 1
                left = _dealt(cut * steps, s.cores, sharer)

"""The work that falls to each core under the real block order, at a cost that no problem size raises."""

from dataclasses import dataclass

import numpy as np

from search_spaces.block_order import core_of_tile, strip_tile
from search_spaces.schedule import Order, Schedule, Split
from search_spaces.table import Floats, Ints, ceil_div, ragged_range

KINDS = 4
"""A task is full (0), in the last tile row (1), in the last tile column (2) or in both (3)."""
EXACT_EDGE_TILES = 960
"""Up to this many tiles of an edge are placed one by one. Those of a longer edge stand for the rest."""
_GRIDS_AT_ONCE = 128
"""Bounds the memory that long edges take."""


@dataclass(frozen=True)
class CoreLoad:
    """By candidate, core and kind of task: how many tasks, and the sum of their K."""

    tasks: Floats
    depth: Floats


def core_load(s: Schedule) -> CoreLoad:
    per_core = s.split == Split.PER_CORE
    tasks = _one_pass(s, np.where(per_core, 1, s.cores), int(s.cores.max()))
    if s.problem.batch > 1 or s.split_k.max() > 1:
        load = _repeat_passes(s, tasks, np.where(per_core, 1, s.tiles % s.cores))
    else:
        load = CoreLoad(tasks, tasks * s.problem.k)
    if (streamed := np.flatnonzero(s.split == Split.STREAM)).size:
        _stream_last_wave(s.take(streamed), streamed, load)
    return load


def _one_pass(s: Schedule, cores: Ints, width: int) -> Floats:
    """Tasks by kind for one batch and one slice. Every order deals equal counts, so only edges are placed."""
    grid = np.stack([s.tiles_m, s.tiles_n, s.order, s.window_m, s.window_n, cores])
    # Candidates that differ only in depth share a grid.
    order = np.lexsort(grid)
    fresh = np.diff(grid[:, order], prepend=0).any(axis=0)
    blocks = np.array_split(grid[:, order[fresh]], ceil_div(int(fresh.sum()), _GRIDS_AT_ONCE), axis=1)
    placed = np.concatenate([_place_edges(block, width) for block in blocks])
    by_candidate: Floats = placed[(np.cumsum(fresh) - 1)[np.argsort(order)]]
    return by_candidate


def _place_edges(grid: Ints, width: int) -> Floats:
    tiles_m, tiles_n, cores = grid[0], grid[1], grid[-1]
    lengths = np.column_stack([tiles_n - 1, tiles_m - 1, np.ones_like(cores)]).ravel()
    placed = np.minimum(lengths, EXACT_EDGE_TILES)
    edge, position = ragged_range(placed)
    owner, kind = edge // 3, edge % 3 + 1
    tile_grid = grid[:, owner]
    row, column = (
        np.where(kind & 1, tile_grid[0] - 1, position),
        np.where(kind & 2, tile_grid[1] - 1, position),
    )
    cell = (owner * width + core_of_tile(row, column, tile_grid)) * KINDS + kind
    weight = (lengths / np.maximum(placed, 1))[edge]
    tasks = np.bincount(cell, weight, len(cores) * width * KINDS).astype(np.float64).reshape(-1, width, KINDS)
    tasks[:, :, 0] = _dealt(tiles_m * tiles_n, cores, width) - tasks.sum(axis=2)
    return tasks


def _dealt(count: Ints, cores: Ints, width: int) -> Ints:
    """How many of `count` things each core gets in a round-robin."""
    core = np.arange(width)
    return ceil_div(count[:, None] - core, cores[:, None]) * (core < cores[:, None])


def _repeat_passes(s: Schedule, tasks: Floats, shift: Ints) -> CoreLoad:
    """Each batch or slice repeats the pass `shift` cores further on, which recurs after `cores` passes."""
    rows, width, _ = tasks.shape
    core, cores = np.arange(width), s.cores[:, None]
    passes = _dealt(s.split_k * s.problem.batch, s.cores, width)
    units = ceil_div(s.problem.k, s.split_unit)
    pass_units = passes * (units // s.split_k)[:, None] + _dealt(units % s.split_k, s.cores, width)
    ends = np.where(s.split_k[:, None] > 1, core == (s.split_k[:, None] - 1) % cores, passes)
    depth = pass_units * s.split_unit[:, None] - ends * (units * s.split_unit - s.problem.k)[:, None]

    start = np.arange(rows)[:, None] * width
    landing = (start + core * shift[:, None] % cores).ravel()
    apart = core[:, None] - core
    distance = start[:, :, None] + np.where(apart < 0, apart + cores[:, :, None], apart).clip(0)
    used = (core < cores)[:, :, None]
    return CoreLoad(
        *(
            np.bincount(landing, each.ravel(), rows * width)[distance] @ tasks * used
            for each in (passes, depth)
        )
    )


def _stream_last_wave(s: Schedule, rows: Ints, load: CoreLoad) -> None:
    """Replace the whole tiles of the last wave by equal shares of their K steps. A share can span two."""
    core, k = np.arange(load.tasks.shape[1]), s.problem.k
    cut, unit, by_n = (s.tiles % s.cores)[:, None], s.split_unit[:, None], s.order[:, None] == Order.STRIPS_N
    offset = np.where(by_n, s.window_n[:, None], s.window_m[:, None])
    tiles_m, tiles_n = s.tiles_m[:, None], s.tiles_n[:, None]

    def add(tile: Ints, count: Ints, depth: Ints) -> None:
        row, column = strip_tile(s.tiles[:, None] - cut + tile, tiles_m, tiles_n, offset, by_n)
        cell = rows[:, None], core, (row == tiles_m - 1) + 2 * (column == tiles_n - 1)
        load.tasks[cell] += count
        load.depth[cell] += depth

    steps = ceil_div(k, unit)
    share = _dealt((cut * steps)[:, 0], s.cores, len(core))
    tile, first = np.divmod(np.cumsum(share, axis=1) - share, steps)
    here = np.minimum(share, steps - first)
    add(core, -1 * (core < cut), -k * (core < cut))
    add(tile, np.sign(here), np.minimum((first + here) * unit, k) - first * unit)
    add(tile + 1, np.sign(share - here), (share - here) * unit)

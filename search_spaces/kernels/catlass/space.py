"""The candidates that CATLASS kernels share.

Left out because they cannot win: tiles beyond the matrix, an `l0_k` that leaves a remainder in every L1
step, swizzles that repeat another's order, and core counts that save no wave.
"""

from functools import lru_cache

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernels.catlass.rules import STAGES, alignment
from search_spaces.moves import few_depths, with_quick_form
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Bools, Ints, Table, ceil_div, floor_pow2, round_up

STOCK_OFFSET = 3
MAX_OFFSET = 16
"""A wider strip holds most of a wave in one column of tiles, as the other direction's narrow strips do."""
_FEW_OFFSETS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16])


def stock_direction(p: Problem) -> int:
    return int(p.m <= p.n)


def task_rows(p: Problem) -> int:
    """Give the rows that are tiled together: those of one group."""
    return ceil_div(p.m, p.loaded_groups)


def tile_grid(p: Problem, t: Table) -> tuple[Ints, Ints]:
    return ceil_div(task_rows(p), t.l1_m), ceil_div(p.n, t.l1_n)


def task_count(p: Problem, t: Table) -> Ints:
    tiles_m, tiles_n = tile_grid(p, t)
    count: Ints = tiles_m * tiles_n * t.split_k * p.batch * p.loaded_groups
    return count


def depth_limits(p: Problem, soc: Soc, t: Table) -> tuple[Ints, Ints]:
    """Give the largest `l1_k` and `l0_k` that fit beside each row's tile."""
    pair_bytes = int(STAGES * p.in_bytes)
    room = soc.l1_bytes - t.l1_n * p.bias_bytes if p.bias else soc.l1_bytes
    l0_k = np.minimum(soc.l0a_bytes // pair_bytes // t.l1_m, soc.l0b_bytes // pair_bytes // t.l1_n)
    return room // pair_bytes // (t.l1_m + t.l1_n), l0_k


def with_ordinary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """Set the deepest powers of two that fit, but so that loads still overlap the cube on a short K."""
    l1_limit, l0_limit = depth_limits(p, soc, t)
    line = int(512 / p.in_bytes)
    wanted = np.minimum(np.maximum(p.k // t.split_k // 4, line), np.maximum(p.k // t.split_k, alignment(p)))
    l1_k = floor_pow2(np.minimum(l1_limit, wanted))
    return t.set(l1_k=l1_k, l0_k=floor_pow2(np.minimum(l0_limit, l1_k)))


def output_tiles(p: Problem, soc: Soc) -> Table:
    """Give every output tile that fits L0C, with ordinary values for the other knobs."""
    return _output_tiles(p, soc, p.loaded_groups)


@lru_cache(1)
def _output_tiles(p: Problem, soc: Soc, loaded_groups: int) -> Table:
    """Keep the last table, as a family's kernels ask in turn. Equal problems can differ in loaded groups."""
    step = alignment(p)
    longest = int(soc.l0a_bytes / (STAGES * p.in_bytes * step))
    rows = Table({"l1_m": np.arange(step, min(round_up(task_rows(p), step), longest) + 1, step)})
    widest = np.minimum(soc.l0c_bytes // ACCUMULATOR_BYTES // rows.l1_m, min(round_up(p.n, step), longest))
    rows, place = rows.spread(widest // step)
    l1_n = (place + 1) * step
    t = rows.set(
        l1_n=l1_n,
        l1_k=step,
        l0_m=rows.l1_m,
        l0_n=l1_n,
        l0_k=step,
        swizzle_offset=STOCK_OFFSET,
        swizzle_direction=stock_direction(p),
        split_k=1,
        cores=soc.cube_cores,
    )
    return with_ordinary_depth(p, soc, t)


def quick_depths(p: Problem, soc: Soc, t: Table, streams: Bools | bool = False) -> Table:
    """Give a few depths that suit a slice of K, or where a row `streams`, a core's share of the last wave."""
    k = ceil_div(p.k, t.split_k)
    if streams is not False:
        # Shares are whole steps, so the best depth is often a little over an even part of the mean share.
        shares = ceil_div(task_count(p, t) % t.cores * p.k, t.cores) * streams
        cut = shares.nonzero()[0]
        t = Table.join([t, t.take(cut), t.take(cut)])
        k = np.concatenate([k, shares[cut], shares[cut] + shares[cut] // 16])
    tile, l1_k, l0_k = few_depths(p, k, *depth_limits(p, soc, t), alignment(p))
    return t.take(tile).set(l1_k=l1_k, l0_k=l0_k)


@with_quick_form(quick_depths)
def vary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """Give every `l0_k`, and every `l1_k` that is a multiple of it."""
    step = alignment(p)
    t, place = t.spread(np.minimum(depth_limits(p, soc, t)[1], round_up(p.k, step)) // step)
    t = t.set(l0_k=(place + 1) * step)
    t, place = t.spread(np.minimum(depth_limits(p, soc, t)[0] // t.l0_k, ceil_div(p.k, t.l0_k)))
    return t.set(l1_k=(place + 1) * t.l0_k)


def vary_cores(p: Problem, soc: Soc, t: Table) -> Table:
    """Give all cores, the fewest that need no more waves, and the fewest for one wave more."""
    tasks = task_count(p, t)
    waves = ceil_div(tasks, soc.cube_cores)
    fewest, fewer = ceil_div(tasks, waves), ceil_div(tasks, waves + 1)
    options = np.array([np.full(len(t), soc.cube_cores), fewest, fewer]).T
    row, option = np.array([tasks > 0, fewest < soc.cube_cores, fewer < fewest]).T.nonzero()
    return t.take(row).set(cores=options[row, option])


def _swizzled(p: Problem, t: Table, offsets: Ints) -> Table:
    """Give these strip widths in both directions. One wave, or one line of tiles, has only one order."""
    tiles_m, tiles_n = tile_grid(p, t)
    matters = (task_count(p, t) > t.cores) & (tiles_m > 1) & (tiles_n > 1)
    useful = offsets <= (np.array([tiles_m, tiles_n]) * matters).T[:, :, None]
    useful[:, stock_direction(p), offsets.searchsorted(STOCK_OFFSET)] |= ~matters
    row, direction, place = useful.nonzero()
    return t.take(row).set(swizzle_offset=offsets[place], swizzle_direction=direction)


def quick_swizzles(p: Problem, soc: Soc, t: Table) -> Table:
    return _swizzled(p, t, _FEW_OFFSETS)


@with_quick_form(quick_swizzles)
def vary_swizzle(p: Problem, soc: Soc, t: Table) -> Table:
    """Give every strip width in both directions."""
    return _swizzled(p, t, np.arange(1, MAX_OFFSET + 1))


@with_quick_form(lambda p, soc, t: quick_swizzles(p, soc, vary_cores(p, soc, t)))
def vary_order(p: Problem, soc: Soc, t: Table) -> Table:
    """Give every useful core count with every swizzle."""
    return vary_swizzle(p, soc, vary_cores(p, soc, t))

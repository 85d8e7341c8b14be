"""`TCubeTiling` candidates: a grid of blocks with one for each core, then its base tile, then its L1 use.

They keep double L0A and L0B buffers, whole fractals along a contiguous side, and all of K on one core.
"""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernels.tcube.rules import base_tile_bytes, depth_unit, loads_keep_step, side_units
from search_spaces.moves import few_depths, with_quick_form
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Ints, Table, ceil_div, floor_pow2, round_up

_ORDINARY_TILES = ((128, 256), (256, 128), (128, 128), (16, 16))
_LONGEST_SIDE = 512
_ROUND_SIDES = np.array([512, 64, 128, 256])
_QUICK_BLOCKS = 12
_WIDEST_SCALED = 256
"""The fixpipe buffer holds this many scales, and the bias table this many values."""


def seeds(p: Problem, soc: Soc) -> Table:
    unit_m, unit_n = side_units(p)
    rows, place = Table({"parts": np.arange(1, soc.cube_cores + 1)}).spread(
        soc.cube_cores // np.arange(1, soc.cube_cores + 1)
    )
    block_m = _block(p.m, rows.parts, unit_m, p.format_a)
    block_n = _block(p.n, place + 1, unit_n, p.format_b)
    grids = Table(
        {
            "usedCoreNum": ceil_div(p.m, block_m) * ceil_div(p.n, block_n),
            "singleCoreM": block_m,
            "singleCoreN": block_n,
            "singleCoreK": p.k,
            **dict.fromkeys(("baseM", "baseN", "baseK", "depthA1", "depthB1", "stepM", "stepN"), 1),
            "iterateOrder": 0,
            **dict.fromkeys(("stepKa", "stepKb"), 1),
            **dict.fromkeys(("dbL0A", "dbL0B", "dbL0C"), 2),
        }
    )
    longest_m, longest_n = _longest_sides(p, soc, grids)
    tiled = (
        grids.set(
            baseM=np.minimum(round_up(m, unit_m), longest_m), baseN=np.minimum(round_up(n, unit_n), longest_n)
        )
        for m, n in _ORDINARY_TILES
    )
    return _with_ordinary_depth(p, soc, Table.join(tiled).distinct())


def _block(side: int, parts: Ints, unit: int, layout: str) -> Ints:
    return np.minimum(round_up(ceil_div(side, parts), unit), round_up(side, unit) if layout == "nz" else side)


def _longest_sides(p: Problem, soc: Soc, t: Table) -> tuple[Ints, Ints]:
    unit_m, unit_n = side_units(p)
    longest = min(int(soc.l0a_bytes / (2 * p.in_bytes * depth_unit(p))), _LONGEST_SIDE)
    widest = min(longest, _WIDEST_SCALED) if _uses_tables(p) else longest
    rows, columns = round_up(t.singleCoreM, unit_m), round_up(t.singleCoreN, unit_n)
    return np.minimum(rows, longest), np.minimum(columns, widest)


def _uses_tables(p: Problem) -> bool:
    return p.bias or p.quant == "per_channel"


def _deepest_base_k(p: Problem, soc: Soc, t: Table) -> Ints:
    fits: Ints = np.minimum(soc.l0a_bytes // t.baseM, soc.l0b_bytes // t.baseN) // int(2 * p.in_bytes)
    return np.minimum(fits, round_up(p.k, depth_unit(p)))


def _with_ordinary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """Set the deepest powers of two that fit, but so that loads still overlap the cube on a short K."""
    twice = 2 * t.baseM * t.baseN * ACCUMULATOR_BYTES <= soc.l0c_bytes
    twice &= 2 * t.baseN * _uses_tables(p) <= _WIDEST_SCALED
    t = t.set(baseK=floor_pow2(_deepest_base_k(p, soc, t)), dbL0C=1 + twice)
    wanted = max(p.k // 4, int(512 / p.in_bytes)) // t.baseK
    step = floor_pow2(np.minimum(wanted, _most_steps(p, soc, t, p.ib_share)))
    return _with_steps(p, t, step, step, p.ib_share)


def _most_steps(p: Problem, soc: Soc, t: Table, resident: str) -> Ints:
    """Count the base tiles along K in each double buffer of the operands that stream."""
    a, b = base_tile_bytes(p, t)
    all_k, free = ceil_div(p.k, t.baseK), soc.l1_bytes - t.baseN * p.bias_bytes
    if resident == "a":
        fits = (free - a * all_k * _held_tiles(p, t.singleCoreM, t.baseM)) / (2 * b)
    elif resident == "b":
        fits = (free - b * all_k * _held_tiles(p, t.singleCoreN, t.baseN)) / (2 * a)
    else:
        fits = free / (2 * (a + b))
    return np.minimum(np.floor(fits).astype(np.int64), all_k)


def _held_tiles(p: Problem, block: Ints, side: Ints) -> Ints | int:
    """A resident operand keeps all of K in L1: for one base tile, or under IBShare for its whole block."""
    return 1 if p.ib_share == "none" else ceil_div(block, side)


def _with_steps(p: Problem, t: Table, step_a: Ints, step_b: Ints, resident: str) -> Table:
    """Give each operand that streams a double buffer of that many base tiles along K."""
    step_m: Ints | int = 1
    step_n: Ints | int = 1
    depth_a, depth_b = 2 * step_a, 2 * step_b
    if resident == "a":
        step_m, step_a = _held_tiles(p, t.singleCoreM, t.baseM), ceil_div(p.k, t.baseK)
        depth_a = step_m * step_a
    elif resident == "b":
        step_n, step_b = _held_tiles(p, t.singleCoreN, t.baseN), ceil_div(p.k, t.baseK)
        depth_b = step_n * step_b
    return t.set(
        stepM=step_m,
        stepN=step_n,
        stepKa=step_a,
        stepKb=step_b,
        depthA1=depth_a,
        depthB1=depth_b,
        iterateOrder=int(resident == "a"),
    )


def _quick_tiles(p: Problem, soc: Soc, t: Table) -> Table:
    """Give the base tiles whose sides are powers of two, or cut the core's block into a few equal parts."""
    t = t.take(slice(_QUICK_BLOCKS))
    rows, columns = (
        _few_sides(block, longest, unit)
        for block, longest, unit in zip(
            (t.singleCoreM, t.singleCoreN), _longest_sides(p, soc, t), side_units(p), strict=True
        )
    )
    area = rows[:, :, None] * columns[:, None, :]
    row, down, across = ((area > 0) & (area * ACCUMULATOR_BYTES <= soc.l0c_bytes)).nonzero()
    return _with_ordinary_depth(p, soc, t.take(row).set(baseM=rows[row, down], baseN=columns[row, across]))


def _few_sides(block: Ints, longest: Ints, unit: int) -> Ints:
    """Give a row of sides for each block, with 0 in place of one that is too long or comes twice."""
    parts = ceil_div(block[:, None], _ROUND_SIDES)
    equal = np.concatenate(
        [ceil_div(block[:, None], parts), ceil_div(block[:, None], parts[:, -2:] + 1)], axis=1
    )
    sides = np.concatenate([equal, np.broadcast_to(_ROUND_SIDES, parts.shape)], axis=1)
    sides = np.sort(np.minimum(round_up(sides, unit), longest[:, None]), axis=1)
    sides[:, 1:] *= sides[:, 1:] > sides[:, :-1]
    return sides


@with_quick_form(_quick_tiles)
def vary_tile(p: Problem, soc: Soc, t: Table) -> Table:
    """Give every base tile that fits L0C and the core's block."""
    unit_m, unit_n = side_units(p)
    t = _with_ordinary_depth(p, soc, t.set(baseM=unit_m, baseN=unit_n)).distinct()
    t, place = t.spread(_longest_sides(p, soc, t)[0] // unit_m)
    t = t.set(baseM=(place + 1) * unit_m)
    widest = np.minimum(_longest_sides(p, soc, t)[1], soc.l0c_bytes // ACCUMULATOR_BYTES // t.baseM)
    t, place = t.spread(widest // unit_n)
    return _with_ordinary_depth(p, soc, t.set(baseN=(place + 1) * unit_n))


def _quick_depths(p: Problem, soc: Soc, t: Table) -> Table:
    fits = soc.l1_bytes // (2 * p.in_bytes * np.minimum(t.baseM, t.baseN))
    limits = fits.astype(np.int64), _deepest_base_k(p, soc, t)
    tile, depth, base_k = few_depths(p, t.singleCoreK, *limits, depth_unit(p))
    t, step = t.take(tile).set(baseK=base_k), depth // base_k
    t = Table.join(
        part
        for resident in _residents(p)
        for fit in [step <= _most_steps(p, soc, t, resident)]
        for part in _stepped(p, t.take(fit), step[fit], resident)
    )
    a, b = base_tile_bytes(p, t)
    fit = a * t.depthA1 + b * t.depthB1 + t.baseN * p.bias_bytes <= soc.l1_bytes
    return t.take(fit & loads_keep_step(p, soc, t))


def _residents(p: Problem) -> tuple[str, ...]:
    return ("none", "a", "b") if p.ib_share == "none" else (p.ib_share,)


def _stepped(p: Problem, t: Table, step: Ints, resident: str) -> list[Table]:
    """Give both operands that step; where both stream, also either of them twice that."""
    if not len(t) and resident != _residents(p)[0]:
        return []
    parts = [_with_steps(p, t, step, step, resident)]
    if resident == "none":
        short = 2 * step <= ceil_div(p.k, t.baseK)
        t, step = t.take(short), step[short]
        parts += [_with_steps(p, t, 2 * step, step, resident), _with_steps(p, t, step, 2 * step, resident)]
    return parts


@with_quick_form(_quick_depths)
def vary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """Give every baseK and K step; either operand may take twice the other's step, or stay in L1."""
    t, place = t.spread(_deepest_base_k(p, soc, t) // depth_unit(p))
    t = t.set(baseK=(place + 1) * depth_unit(p))
    parts = []
    for resident in _residents(p):
        rows, place = t.spread(_most_steps(p, soc, t, resident))
        parts += _stepped(p, rows, place + 1, resident)
    t = Table.join(parts)
    return t.take(loads_keep_step(p, soc, t))

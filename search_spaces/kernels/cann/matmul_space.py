"""MatMulV3's candidates. CANN checks almost nothing in a bank row, so they keep to a safe envelope.

That is: baseK a multiple of 16, one K step dividing the other, double L0A and L0B buffers, and for the
split-K templates only the 128 × 128 tiles and L1 steps that CANN's own tiler uses.
"""

from itertools import product

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.kernels.cann.matmul_fields import KNOBS, SPLIT_TILE, Template, split_base_k
from search_spaces.moves import few_depths, with_quick_form
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Ints, Table, ceil_div, floor_pow2, round_up

_LEAST_SPLIT_STEPS = 8
"""Two of the longest slices. No split of a shorter K has been seen to run."""
_MOST_PARTIAL_SUMS_BYTES = 512 << 20
"""A row makes every call allocate this workspace, beside a model that may fill the memory."""
_RESIDENT_K = 256
_ONES = Table({knob.name: 1 for knob in KNOBS})
_WINDOW_SIDES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32)
_FEW_WINDOWS = np.array(
    [
        (1, 32),
        (2, 10),
        (3, 8),
        (4, 5),
        (4, 32),
        (5, 4),
        (6, 6),
        (8, 3),
        (8, 8),
        (8, 32),
        (12, 12),
        (16, 16),
        (32, 1),
        (32, 2),
        (32, 4),
        (32, 8),
        (32, 32),
    ]
)


def seeds(p: Problem, soc: Soc) -> Table:
    parts = [_base(p, soc)]
    if p.k >= _LEAST_SPLIT_STEPS * split_base_k(p):
        parts += [_single_core_split(p, soc), _deterministic_split(p, soc)]
    if p.k <= _RESIDENT_K and p.m > FRACTAL_ROWS * max(p.k, p.n):
        parts.append(_b_resident(p, soc))
    return Table.join(parts)


def _blank(p: Problem, soc: Soc, kind: Template) -> Table:
    return _ONES.set(
        usedCoreNum=soc.cube_cores,
        singleCoreK=p.k,
        iterateOrder=0,
        dbL0A=2,
        dbL0B=2,
        l2IterateOrder=0,
        tilingEnable=kind,
    )


def _base_tiles(p: Problem, soc: Soc, t: Table) -> Table:
    """Give every base tile that fits L0C, twice if it can, with the deepest power of two as baseK."""
    longest = int(soc.l0a_bytes / (2 * FRACTAL_ROWS * p.in_bytes))
    m, n = (
        np.arange(FRACTAL_ROWS, min(round_up(side, FRACTAL_ROWS), longest) + 1, FRACTAL_ROWS)
        for side in (p.m, p.n)
    )
    down, across = (m[:, None] * n * ACCUMULATOR_BYTES <= soc.l0c_bytes).nonzero()
    t = t.take(0 * down).set(baseM=m[down], baseN=n[across])
    two_fit = 2 * t.baseM * t.baseN * ACCUMULATOR_BYTES <= soc.l0c_bytes
    # Each accumulator has its own copy of the bias.
    two_fit &= 2 * t.baseN * ACCUMULATOR_BYTES * p.bias <= soc.bias_table_bytes
    return t.set(baseK=floor_pow2(_deepest_base_k(p, soc, t)), dbL0C=1 + two_fit)


def _deepest_base_k(p: Problem, soc: Soc, t: Table) -> Ints:
    fits = np.minimum(soc.l0a_bytes // t.baseM, soc.l0b_bytes // t.baseN) // int(2 * p.in_bytes)
    deepest: Ints = np.minimum(fits, round_up(p.k, FRACTAL_ROWS))
    return deepest


def _with_steps(t: Table, step_a: Ints, step_b: Ints) -> Table:
    return t.set(stepKa=step_a, stepKb=step_b, depthA1=2 * step_a, depthB1=2 * step_b)


def _base(p: Problem, soc: Soc) -> Table:
    t = _base_tiles(p, soc, _blank(p, soc, Template.BASE))
    fits = (soc.l1_bytes - t.baseN * p.bias_bytes) // (int(2 * p.in_bytes) * (t.baseM + t.baseN))
    step = floor_pow2(np.minimum(fits, max(p.k // 4, int(512 / p.in_bytes))) // t.baseK)
    step = np.minimum(step, floor_pow2(ceil_div(p.k, t.baseK)))
    t = _with_steps(t.set(singleCoreM=t.baseM, singleCoreN=t.baseN), step, step)
    rows = np.minimum(ceil_div(p.m, t.baseM), 4)
    return _with_windows(p, t, rows, np.maximum(soc.cube_cores // rows, 1))


def _with_windows(p: Problem, t: Table, rows: Ints, columns: Ints) -> Table:
    tiles_m, tiles_n = ceil_div(p.m, t.singleCoreM), ceil_div(p.n, t.singleCoreN)
    rows, columns = np.minimum(rows, tiles_m), np.minimum(columns, tiles_n)
    return t.set(
        l2MTileBlock=rows,
        l2NTileBlock=columns,
        l2MTileCnt=ceil_div(tiles_m, rows),
        l2NTileCnt=ceil_div(tiles_n, columns),
    )


def _split_tiles(p: Problem, soc: Soc, kind: Template, kept: Ints, step_k: Ints) -> Table:
    """Keep `kept` base tiles of A in L1 while B streams past them."""
    return (
        _blank(p, soc, kind)
        .take([0] * len(kept))
        .set(
            singleCoreK=step_k * split_base_k(p),
            baseM=SPLIT_TILE,
            baseN=SPLIT_TILE,
            baseK=split_base_k(p),
            depthA1=np.maximum(kept, 2) * step_k,
            depthB1=2 * step_k,
            stepM=kept,
            iterateOrder=1,
            stepKa=step_k,
            stepKb=step_k,
            dbL0C=2,
        )
    )


def _single_core_split(p: Problem, soc: Soc) -> Table:
    t = _split_tiles(p, soc, Template.SINGLE_CORE_SPLIT, np.array([3, 2, 1]), np.array([3, 4, 4]))
    parts = np.arange(1, 2 * soc.cube_cores + 1)
    rows, columns = (sorted(set(round_up(ceil_div(side, parts), SPLIT_TILE).tolist())) for side in (p.m, p.n))
    t = t.cross(singleCoreM=rows, singleCoreN=columns)
    tasks = ceil_div(p.m, t.singleCoreM) * ceil_div(p.n, t.singleCoreN)
    return t.set(usedCoreNum=np.minimum(tasks, soc.cube_cores)).take(tasks <= 2 * soc.cube_cores)


def _deterministic_split(p: Problem, soc: Soc) -> Table:
    t = _split_tiles(p, soc, Template.DETERMINISTIC_SPLIT, np.array([3]), np.array([3]))
    keep_a = t.set(singleCoreM=3 * SPLIT_TILE, singleCoreN=round_up(p.n, FRACTAL_ROWS))
    keep_b = t.set(
        singleCoreM=round_up(p.m, FRACTAL_ROWS),
        singleCoreN=3 * SPLIT_TILE,
        depthA1=t.depthB1,
        depthB1=t.depthA1,
        stepM=1,
        stepN=3,
        iterateOrder=0,
    )
    # CANN's own tiler keeps B only where the output's rows are whole blocks of 32 bytes.
    t = Table.join([keep_a, keep_b]) if p.n % p.c0 == 0 else keep_a
    slices = ceil_div(p.k, int(t.singleCoreK[0]))
    t = t.cross(usedCoreNum=np.arange(2, min(slices, soc.cube_cores) + 1))
    partial_sums_bytes = 2 * t.usedCoreNum * t.singleCoreM * t.singleCoreN * ACCUMULATOR_BYTES
    return t.take(partial_sums_bytes <= _MOST_PARTIAL_SUMS_BYTES)


def _b_resident(p: Problem, soc: Soc) -> Table:
    t = _base_tiles(p, soc, _blank(p, soc, Template.B_RESIDENT))
    step_k, step_n = ceil_div(p.k, t.baseK), ceil_div(p.n, t.baseN)
    return _with_steps(t, step_k, step_k).set(
        singleCoreM=2 * t.baseM,
        singleCoreN=round_up(p.n, FRACTAL_ROWS),
        depthB1=step_n * step_k,
        stepN=step_n,
        l2MTileBlock=ceil_div(p.m, 2 * t.baseM),
        l2IterateOrder=1,
    )


def _apart(t: Table) -> tuple[Table, Table]:
    """Give the base template's rows, which the moves vary, and the rest."""
    base = t.tilingEnable == Template.BASE
    return t.take(base), t.take(~base)


def _quick_depths(p: Problem, soc: Soc, t: Table) -> Table:
    t = _apart(t)[0]
    fits = soc.l1_bytes // (int(2 * p.in_bytes) * (t.baseM + t.baseN))
    tile, depth, base_k = few_depths(p, t.singleCoreK, fits, _deepest_base_k(p, soc, t), FRACTAL_ROWS)
    t = _with_uneven_steps(p, t.take(tile).set(baseK=base_k), depth // base_k)
    tile_bytes = (t.baseM * t.depthA1 + t.baseN * t.depthB1) * t.baseK * p.in_bytes
    return t.take(tile_bytes + t.baseN * p.bias_bytes <= soc.l1_bytes)


def _with_uneven_steps(p: Problem, t: Table, step: Ints) -> Table:
    """Give both operands that step, and either of them twice that where K is long enough."""
    short = 2 * step <= ceil_div(p.k, t.baseK)
    twice, once = t.take(short), step[short]
    uneven = [_with_steps(twice, 2 * once, once), _with_steps(twice, once, 2 * once)]
    return Table.join([_with_steps(t, step, step), *uneven])


@with_quick_form(_quick_depths)
def vary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """Give every baseK and K step; either operand's step may be twice the other's."""
    t, rest = _apart(t)
    t, place = t.spread(_deepest_base_k(p, soc, t) // FRACTAL_ROWS)
    t = t.set(baseK=(place + 1) * FRACTAL_ROWS)
    fits = soc.l1_bytes // (int(2 * p.in_bytes) * (t.baseM + t.baseN) * t.baseK)
    t, place = t.spread(np.minimum(fits, ceil_div(p.k, t.baseK)))
    return Table.join([_with_uneven_steps(p, t, place + 1), rest])


def _windowed(p: Problem, soc: Soc, t: Table, windows: Ints) -> Table:
    """Give those of these L2 windows that hold half a wave, also on the fewest cores for as many waves."""
    tiles_m, tiles_n = ceil_div(p.m, t.singleCoreM), ceil_div(p.n, t.singleCoreN)
    tasks = tiles_m * tiles_n
    rows, columns = np.minimum(windows[:, 0], tiles_m[:, None]), np.minimum(windows[:, 1], tiles_n[:, None])
    useful = 2 * rows * columns >= min(soc.cube_cores, _WINDOW_SIDES[-1])
    # One wave has only one order: a window that holds it all.
    single = tasks <= soc.cube_cores
    useful[single], rows[single, 0], columns[single, 0] = False, tiles_m[single], tiles_n[single]
    useful[single, 0] = True
    row = useful.nonzero()[0]
    t = _with_windows(p, t.take(row), rows[useful], columns[useful])
    fewest = ceil_div(tasks, ceil_div(tasks, soc.cube_cores))[row]
    return Table.join(
        [t.take(~single[row]), t.set(usedCoreNum=fewest).take(single[row] | (fewest < soc.cube_cores))]
    )


@with_quick_form(lambda p, soc, t: _windowed(p, soc, _apart(t)[0], _FEW_WINDOWS))
def vary_windows(p: Problem, soc: Soc, t: Table) -> Table:
    """Give every useful L2 window and core count."""
    t, rest = _apart(t)
    return Table.join(
        [_windowed(p, soc, t, np.array(list(product(_WINDOW_SIDES, repeat=2)))).distinct(), rest]
    )

"""What a MatMulV3 bank row must meet. CANN itself checks only the template's digits."""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.kernels.cann.matmul_fields import SPLIT_TILE, Template, split_base_k, template
from search_spaces.kernels.cann.nd2nz import converted_to_nz, maybe_converted_to_nz
from search_spaces.kernels.tcube.rules import CORES, L0_RULES
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.soc import Soc
from search_spaces.table import Bools, Floats, Table, ceil_div, is_among


def _only_for(kind: Template, t: Table, holds: Bools | bool) -> Bools:
    met: Bools = (template(t) != kind) | holds
    return met


def _compiled(p: Problem, soc: Soc, t: Table) -> Bools:
    if p.format_a == p.format_b == "nz":
        return is_among(t.tilingEnable, [0, 1, 10000])
    fp32, direct = p.dtype == "fp32", not any(maybe_converted_to_nz(p))
    # Some templates need a bias of the operands' type, and a bank key does not hold the bias's type.
    same_bias = fp32 or not p.bias
    compiled = {
        **dict.fromkeys((0, 1, 2, 3, 1020, 2003), True),
        **dict.fromkeys((4, 10, 2020), direct and fp32),
        12: direct and not fp32 and same_bias and p.format_b == "nd",
        20: same_bias or any(converted_to_nz(p)),
        10000: direct,
    }
    return is_among(t.tilingEnable, [value for value, exists in compiled.items() if exists])


def _aligned(p: Problem, soc: Soc, t: Table) -> Bools:
    depth_unit = p.c0 if p.trans_b and not p.trans_a else FRACTAL_ROWS
    return (t.baseM % FRACTAL_ROWS + t.baseN % FRACTAL_ROWS + t.baseK % depth_unit) < 1


def _starts_on_fractals(p: Problem, soc: Soc, t: Table) -> Bools:
    converted_a, converted_b = maybe_converted_to_nz(p)
    holds = np.ones(len(t), dtype=np.bool_)
    for is_nz, task, row in (
        (converted_a or p.format_a == "nz", t.singleCoreM if p.trans_a else t.singleCoreK, p.a_stride),
        (converted_b or p.format_b == "nz", t.singleCoreK if p.trans_b else t.singleCoreN, p.b_stride),
    ):
        if is_nz:
            holds &= (task >= row) | (task % p.c0 == 0)
    return holds


def _l1_bytes(p: Problem, soc: Soc, t: Table) -> Floats:
    tiles = (t.baseM * t.depthA1 + t.baseN * t.depthB1) * t.baseK * p.in_bytes
    return tiles + t.baseN * p.bias_bytes


def _covers_output(p: Problem, soc: Soc, t: Table) -> Bools:
    one_tile = (np.minimum(t.singleCoreM, p.m) <= t.baseM) & (np.minimum(t.singleCoreN, p.n) <= t.baseN)
    walked = np.where(t.iterateOrder, t.singleCoreN, t.singleCoreM)
    # The kernel also walks its side in parts, which CANN's own tiler makes whole base tiles.
    whole_tiles = (walked >= np.where(t.iterateOrder, p.n, p.m)) | (walked % SPLIT_TILE == 0)
    kind = template(t)
    iterates_once = (kind == Template.BASE) | (kind == Template.A_RESIDENT)
    return np.where(iterates_once, one_tile, (kind != Template.DETERMINISTIC_SPLIT) | whole_tiles)


def _covers_k(p: Problem, soc: Soc, t: Table) -> Bools:
    splits: Bools = t.tilingEnable % 10 >= Template.SINGLE_CORE_SPLIT
    covered: Bools = np.logical_or(splits, t.singleCoreK == p.k)
    return covered


def _windows_exist(p: Problem, soc: Soc, t: Table) -> Bools:
    sized = (t.l2MTileBlock > 0) & (t.l2NTileBlock > 0)
    holds = np.ones(len(t), dtype=np.bool_)
    for tiles, count, block in (
        (ceil_div(p.m, t.singleCoreM), t.l2MTileCnt, t.l2MTileBlock),
        (ceil_div(p.n, t.singleCoreN), t.l2NTileCnt, t.l2NTileBlock),
    ):
        holds &= (count > 0) & (
            (count - 1) * np.where(sized, block, ceil_div(tiles, np.maximum(count, 1))) < tiles
        )
    return np.logical_or(holds, t.tilingEnable % 10 >= Template.SINGLE_CORE_SPLIT)


def _resident(p: Problem, soc: Soc, t: Table) -> Bools:
    whole_a = (t.singleCoreM >= p.m) & (t.stepM * t.baseM >= p.m) & (t.stepKa * t.baseK >= p.k)
    whole_b = (t.singleCoreN >= p.n) & (t.stepN * t.baseN >= p.n) & (t.stepKb * t.baseK >= p.k)
    return _only_for(Template.A_RESIDENT, t, whole_a) & _only_for(Template.B_RESIDENT, t, whole_b)


def _resident_walk(p: Problem, soc: Soc, t: Table) -> Bools:
    """The resident templates lack the diagonal order, under which a core would repeat its first task."""
    tasks = ceil_div(p.m, t.singleCoreM) * ceil_div(p.n, t.singleCoreN)
    advances = (t.l2IterateOrder > 0) | (tasks <= t.usedCoreNum)
    one_window = (t.l2MTileCnt == 1) & (t.l2NTileCnt == 1)
    return _only_for(Template.A_RESIDENT, t, advances & one_window) & _only_for(
        Template.B_RESIDENT, t, advances
    )


def _reads_a_where_it_is(p: Problem, soc: Soc, t: Table) -> Bools:
    """Once either operand is converted, the B-resident template reads A from the workspace."""
    only_b = maybe_converted_to_nz(p)[1] and not converted_to_nz(p)[0]
    return _only_for(Template.B_RESIDENT, t, not only_b)


def _bias_follows_columns(p: Problem, soc: Soc, t: Table) -> Bools:
    """With l2IterateOrder set, a task is cut along N, and every part is given the first part's bias."""
    cut = (t.l2IterateOrder > 0) & (np.minimum(t.singleCoreN, p.n) > t.stepN * t.baseN)
    return _only_for(Template.SINGLE_CORE_SPLIT, t, ~cut if p.bias else True)


def _deterministic_sum(p: Problem, soc: Soc, t: Table) -> Bools:
    """The sum takes in every core's workspace, whether or not that core wrote to it."""
    all_busy = t.usedCoreNum <= ceil_div(p.k, t.singleCoreK)
    own_tile = (t.baseM == SPLIT_TILE) & (t.baseN == SPLIT_TILE) & (t.baseK == split_base_k(p))
    return _only_for(Template.DETERMINISTIC_SPLIT, t, all_busy & own_tile)


def _one_atomic_wave(p: Problem, soc: Soc, t: Table) -> Bools:
    tasks = 1.0 * ceil_div(p.m, t.singleCoreM) * ceil_div(p.n, t.singleCoreN) * ceil_div(p.k, t.singleCoreK)
    fits = (tasks <= t.usedCoreNum) & (p.trans_b and not p.trans_a)
    return _only_for(Template.ATOMIC_SPLIT, t, fits)


RULES = (
    Rule("TEMPLATE", "tilingEnable names a template that is compiled for these operands", _compiled),
    CORES,
    Rule(
        "AL",
        "baseM, baseN and baseK are multiples of 16; fp32's baseK of 8 if only B is transposed",
        _aligned,
    ),
    Rule(
        "NZ",
        "tasks cut the rows of an operand that is NZ, or is converted to it, at multiples of 32 bytes",
        _starts_on_fractals,
    ),
    Rule.fits(
        "L1", "depthA1 and depthB1 base tiles, and the bias, fit in L1", _l1_bytes, lambda soc: soc.l1_bytes
    ),
    *L0_RULES,
    Rule.fits(
        "BIAS",
        "baseN 4-byte bias values fit in the bias table",
        lambda p, soc, t: p.bias * t.baseN * ACCUMULATOR_BYTES,
        lambda soc: soc.bias_table_bytes,
    ),
    Rule(
        "DEPTH",
        "each depth holds at least one L1 step",
        lambda p, soc, t: (t.depthA1 >= t.stepM * t.stepKa) & (t.depthB1 >= t.stepN * t.stepKb),
    ),
    Rule(
        "COVER",
        "a base or A-resident task is one base tile; a deterministic split walks its side whole, or in 128s",
        _covers_output,
    ),
    Rule("COVER_K", "singleCoreK is K, unless the template splits K", _covers_k),
    Rule("L2", "every L2 window holds at least one task", _windows_exist),
    Rule("RESIDENT", "a resident operand is whole in L1", _resident),
    Rule(
        "WALK",
        "a resident template needs l2IterateOrder for a second wave, and A's one L2 window",
        _resident_walk,
    ),
    Rule("ND2NZ", "B cannot be resident where CANN converts B to NZ and leaves A", _reads_a_where_it_is),
    Rule(
        "SPLIT_BIAS",
        "with a bias, l2IterateOrder does not cut a single-core split's task",
        _bias_follows_columns,
    ),
    Rule(
        "SUM",
        "a deterministic split has a slice for every core, and base tiles of 128 × 128 × 256 bytes",
        _deterministic_sum,
    ),
    Rule("ATOMIC", "the atomic split needs B transposed, A not, and a core for every task", _one_atomic_wave),
)

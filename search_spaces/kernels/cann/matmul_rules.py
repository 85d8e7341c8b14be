"""What a MatMulV3 bank row must meet. CANN itself checks only the template's digits."""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.kernel import Rule
from search_spaces.kernels.cann.matmul_fields import Template, template
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Bools, Table, ceil_div

_COPIED_DIRECTLY = (32, 64, 96, 128, 160, 192, 224, 256, 384)
_LONGEST_ROW = 65535


def converted_to_nz(p: Problem) -> tuple[bool, bool]:
    """Whether the vector cores first rewrite A, and B, as NZ. The shape decides, and no row can."""

    def converted(layout: str, row: int) -> bool:
        row_bytes = int(row * p.in_bytes)
        awkward = p.dtype != "fp32" and row_bytes % 256 != 0 and row_bytes not in _COPIED_DIRECTLY
        return layout == "nd" and (awkward or row > _LONGEST_ROW)

    conflicts = not p.trans_b and p.n % 16384 == 0 and p.m > 4096 and p.k >= 6656 and p.format_b == "nd"
    return converted(p.format_a, p.a_stride), converted(p.format_b, p.b_stride) or conflicts


def _compiled(p: Problem, soc: Soc, t: Table) -> Bools:
    values = [0, 1, 2, 3, 20, 1020, 2003]
    if not any(converted_to_nz(p)):
        values += [10000, 4, 10, 2020] if p.dtype == "fp32" else [10000, 12]
    return np.isin(t.tilingEnable, values)


def _fits_l1(p: Problem, soc: Soc, t: Table) -> Bools:
    tiles = (t.baseM * t.depthA1 + t.baseN * t.depthB1) * t.baseK * p.in_bytes
    return tiles + t.baseN * p.bias_bytes <= soc.l1_bytes


def _covers_output(p: Problem, soc: Soc, t: Table) -> Bools:
    one_tile = (np.minimum(t.singleCoreM, p.m) <= t.baseM) & (np.minimum(t.singleCoreN, p.n) <= t.baseN)
    whole_side = np.where(t.iterateOrder, t.singleCoreN >= p.n, t.singleCoreM >= p.m)
    kind = template(t)
    return np.where(kind == Template.BASE, one_tile, (kind != Template.DETERMINISTIC_SPLIT) | whole_side)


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
    whole_b = (t.stepN * t.baseN >= p.n) & (t.stepKb * t.baseK >= p.k)
    kind = template(t)
    return np.where(kind == Template.A_RESIDENT, whole_a, (kind != Template.B_RESIDENT) | whole_b)


def _one_atomic_wave(p: Problem, soc: Soc, t: Table) -> Bools:
    tasks = 1.0 * ceil_div(p.m, t.singleCoreM) * ceil_div(p.n, t.singleCoreN) * ceil_div(p.k, t.singleCoreK)
    fits = (tasks <= t.usedCoreNum) & (p.trans_b and not p.trans_a)
    holds: Bools = np.logical_or(fits, template(t) != Template.ATOMIC_SPLIT)
    return holds


RULES = (
    Rule("TEMPLATE", "tilingEnable names a template that is compiled for this type and alignment", _compiled),
    Rule(
        "CORES",
        "usedCoreNum is at most the cube cores at hand",
        lambda p, soc, t: t.usedCoreNum <= soc.cube_cores,
    ),
    Rule(
        "AL",
        "baseM and baseN are multiples of 16, and baseK of 32 bytes",
        lambda p, soc, t: (t.baseM % FRACTAL_ROWS + t.baseN % FRACTAL_ROWS + t.baseK % p.c0) < 1,
    ),
    Rule("L1", "depthA1 and depthB1 base tiles, and the bias, fit in L1", _fits_l1),
    Rule(
        "L0A",
        "dbL0A base tiles of A fit in L0A",
        lambda p, soc, t: t.dbL0A * t.baseM * t.baseK * p.in_bytes <= soc.l0a_bytes,
    ),
    Rule(
        "L0B",
        "dbL0B base tiles of B fit in L0B",
        lambda p, soc, t: t.dbL0B * t.baseN * t.baseK * p.in_bytes <= soc.l0b_bytes,
    ),
    Rule(
        "L0C",
        "dbL0C base tiles of accumulators fit in L0C",
        lambda p, soc, t: t.dbL0C * t.baseM * t.baseN * ACCUMULATOR_BYTES <= soc.l0c_bytes,
    ),
    Rule(
        "BIAS",
        "baseN 4-byte bias values fit in the bias table",
        lambda p, soc, t: p.bias * t.baseN * ACCUMULATOR_BYTES <= soc.bias_table_bytes,
    ),
    Rule(
        "DEPTH",
        "each depth holds at least one L1 step",
        lambda p, soc, t: (t.depthA1 >= t.stepM * t.stepKa) & (t.depthB1 >= t.stepN * t.stepKb),
    ),
    Rule(
        "COVER",
        "a base task is one base tile; a deterministic split's spans the side it walks",
        _covers_output,
    ),
    Rule("COVER_K", "singleCoreK is K, unless the template splits K", _covers_k),
    Rule("L2", "every L2 window holds at least one task", _windows_exist),
    Rule("RESIDENT", "a resident operand is whole in L1", _resident),
    Rule("ATOMIC", "the atomic split needs B transposed, A not, and a core for every task", _one_atomic_wave),
)

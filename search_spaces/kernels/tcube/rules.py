"""What any `TCubeTiling` must meet under the MDL template. A device build checks none of it."""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.soc import ARCH_310P, Soc
from search_spaces.table import Bools, Floats, Table, ceil_div, round_up

_MX_GROUP = 32
_SPARSE_SHARE = 1 / 2 + 1 / 8
"""Half of B's elements remain, each with two bits of index."""


def side_units(p: Problem) -> tuple[int, int]:
    """The fractal along M, and along N. A side that is contiguous in memory fills 32 bytes of L1."""
    wide = max(FRACTAL_ROWS, p.c0)
    return wide if p.trans_a else FRACTAL_ROWS, FRACTAL_ROWS if p.trans_b else wide


def depth_unit(p: Problem) -> int:
    if p.quant == "mx":
        return 1024 if p.format_a == "vector" else 64
    return 64 if p.sparse else max(FRACTAL_ROWS, p.c0)


def base_tile_bytes(p: Problem, t: Table) -> tuple[Floats, Floats]:
    """What one base tile of A, and of B, takes of L1, with its scales or its index."""
    unit_m, unit_n = side_units(p)
    depth_bytes = t.baseK * (p.in_bytes + (p.quant == "mx") / _MX_GROUP)
    b_share = _SPARSE_SHARE if p.sparse else 1
    return round_up(t.baseM, unit_m) * depth_bytes, round_up(t.baseN, unit_n) * depth_bytes * b_share


def _l1_bytes(p: Problem, soc: Soc, t: Table) -> Floats:
    a, b = base_tile_bytes(p, t)
    return a * t.depthA1 + b * t.depthB1 + t.baseN * p.bias_bytes


def _whole_buffers(p: Problem, soc: Soc, t: Table) -> Bools:
    a, b = t.stepM * t.stepKa, t.stepN * t.stepKb
    return (t.depthA1 % a + t.depthB1 % b < 1) & (t.depthA1 <= 2 * a) & (t.depthB1 <= 2 * b)


def _wide_steps_hold_k(p: Problem, soc: Soc, t: Table) -> Bools:
    steps = ceil_div(t.singleCoreK, t.baseK)
    return ((t.stepM < 2) | (t.stepKa >= steps)) & ((t.stepN < 2) | (t.stepKb >= steps))


def loads_keep_step(p: Problem, soc: Soc, t: Table) -> Bools:
    a, b = (ceil_div(t.singleCoreK, t.baseK * step) for step in (t.stepKa, t.stepKb))
    return np.maximum(a, b) % np.minimum(a, b) < 1


CORES = Rule.fits(
    "CORES",
    "usedCoreNum is at most the cube cores at hand",
    lambda p, soc, t: t.usedCoreNum,
    lambda soc: soc.cube_cores,
    unit="cores",
)
L0_RULES = (
    Rule.fits(
        "L0A",
        "dbL0A base tiles of A fit in L0A",
        lambda p, soc, t: t.dbL0A * t.baseM * t.baseK * p.in_bytes,
        lambda soc: soc.l0a_bytes,
    ),
    Rule.fits(
        "L0B",
        "dbL0B base tiles of B fit in L0B",
        lambda p, soc, t: t.dbL0B * t.baseN * t.baseK * p.in_bytes,
        lambda soc: soc.l0b_bytes,
    ),
    Rule.fits(
        "L0C",
        "dbL0C base tiles of accumulators fit in L0C",
        lambda p, soc, t: t.dbL0C * t.baseM * t.baseN * ACCUMULATOR_BYTES,
        lambda soc: soc.l0c_bytes,
    ),
)
CUBE_RULES = (
    Rule(
        "AL",
        "baseM and baseN are multiples of 16, and baseK of 16 and of 32 bytes; "
        "of 64 with MX scales or a sparse B, and of 1024 for an MX GEMV",
        lambda p, soc, t: t.baseM % FRACTAL_ROWS + t.baseN % FRACTAL_ROWS + t.baseK % depth_unit(p) < 1,
    ),
    Rule.fits(
        "L1",
        "depthA1 and depthB1 base tiles, their scales or index, and the bias fit in L1",
        _l1_bytes,
        lambda soc: soc.l1_bytes,
    ),
    # MX scales have L0 buffers of their own, which any tile that fits L0A and L0B also fits.
    *L0_RULES,
    Rule.fits(
        "BIAS",
        "baseN 4-byte bias values fit in the bias table, on chips that have one",
        lambda p, soc, t: (p.bias and soc.arch != ARCH_310P) * t.baseN * ACCUMULATOR_BYTES,
        lambda soc: soc.bias_table_bytes,
    ),
    Rule("DEPTH", "each depth is one or two L1 steps", _whole_buffers),
    Rule(
        "STEP",
        "stepM or stepN exceeds 1 only where that operand's L1 step holds all of K",
        _wide_steps_hold_k,
    ),
    Rule("STEP_K", "of the counts of A's loads and of B's along K, one divides the other", loads_keep_step),
)

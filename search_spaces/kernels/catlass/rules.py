"""The static asserts of CATLASS's blocks, and the launch limits that nothing asserts."""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.soc import ARCH_950, Soc
from search_spaces.table import Ints, Table

STAGES = 2


def alignment(p: Problem) -> int:
    """Give what every side of a tile must be a multiple of.

    The asserts allow 8 for fp32, and anything on Ascend 950, but the cube works in fractals of 16.
    """
    return max(FRACTAL_ROWS, p.c0)


def _accumulator_bytes(p: Problem, soc: Soc, t: Table) -> Ints:
    # The TLA blocks size the accumulator from the L1 tile.
    tla = soc.arch == ARCH_950 or p.quant != "none"
    return (t.l1_m * t.l1_n if tla else t.l0_m * t.l0_n) * ACCUMULATOR_BYTES


L1 = Rule.fits(
    "L1",
    "two L1 tiles of A and of B, and the bias, fit in L1",
    lambda p, soc, t: STAGES * t.l1_k * (t.l1_m + t.l1_n) * p.in_bytes + t.l1_n * p.bias_bytes,
    lambda soc: soc.l1_bytes,
)
L0A = Rule.fits(
    "L0A",
    "two l0_m × l0_k tiles fit in L0A",
    lambda p, soc, t: STAGES * t.l0_m * t.l0_k * p.in_bytes,
    lambda soc: soc.l0a_bytes,
)
L0B = Rule.fits(
    "L0B",
    "two l0_n × l0_k tiles fit in L0B",
    lambda p, soc, t: STAGES * t.l0_n * t.l0_k * p.in_bytes,
    lambda soc: soc.l0b_bytes,
)
L0C = Rule.fits(
    "L0C", "the tile's 4-byte accumulators fit in L0C", _accumulator_bytes, lambda soc: soc.l0c_bytes
)
EQ = Rule("EQ", "l0_m = l1_m and l0_n = l1_n", lambda p, soc, t: (t.l0_m == t.l1_m) & (t.l0_n == t.l1_n))
KLE = Rule("KLE", "l0_k is at most l1_k", lambda p, soc, t: t.l0_k <= t.l1_k)
AL = Rule(
    "AL",
    "every tile side is a multiple of 16 elements and of 32 bytes",
    lambda p, soc, t: np.equal((t.l1_m | t.l1_n | t.l1_k | t.l0_m | t.l0_n | t.l0_k) & (alignment(p) - 1), 0),
)
BIAS = Rule.fits(
    "BIAS",
    "l0_n 4-byte bias values fit in the bias table",
    lambda p, soc, t: p.bias * t.l0_n * ACCUMULATOR_BYTES,
    lambda soc: soc.bias_table_bytes,
)
CORES = Rule.fits(
    "CORES",
    "cores is at most the cube cores at hand",
    lambda p, soc, t: t.cores,
    lambda soc: soc.cube_cores,
    unit="cores",
)
NO_SPLIT = Rule("SPLIT", "split_k is 1: this kernel has no split factor", lambda p, soc, t: t.split_k <= 1)
SPLIT = Rule("SPLIT", "every slice of K has an L1 tile", lambda p, soc, t: (t.split_k - 1) * t.l1_k < p.k)

BLOCK_RULES = (L1, L0A, L0B, L0C, EQ, KLE, AL, CORES)

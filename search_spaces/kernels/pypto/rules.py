"""The limits that PyPTO's manual puts on `set_cube_tile_shapes`. They count one buffer of each kind."""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import Rule
from search_spaces.kernels.catlass.rules import alignment
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Bools, Floats, Table

SCALE_BYTES = 8
MX_DEPTH_UNIT = 64


def l1_bytes(p: Problem, t: Table) -> tuple[Floats, Floats]:
    return t.mL1 * t.kAL1 * p.in_bytes, t.nL1 * t.kBL1 * p.in_bytes


def can_split(p: Problem) -> bool:
    return p.out_dtype in ("fp32", "int32") and not p.bias and p.quant == "none" and p.batch == 1


def _aligned(p: Problem, soc: Soc, t: Table) -> Bools:
    return (t.mL0 | t.mL1 | t.kL0 | t.kAL1 | t.kBL1 | t.nL0 | t.nL1) % alignment(p) < 1


RULES = (
    Rule("AL", "every side is a multiple of 32 bytes and of 16 elements, so fp32's K is too", _aligned),
    Rule(
        "NEST",
        "each L1 side is a multiple of its L0 side",
        lambda p, soc, t: t.mL1 % t.mL0 + t.nL1 % t.nL0 + t.kAL1 % t.kL0 + t.kBL1 % t.kL0 < 1,
    ),
    Rule(
        "L1", "the L1 tiles of A and B fit in L1", lambda p, soc, t: np.add(*l1_bytes(p, t)) <= soc.l1_bytes
    ),
    Rule("L0A", "mL0 × kL0 fits in L0A", lambda p, soc, t: t.mL0 * t.kL0 * p.in_bytes <= soc.l0a_bytes),
    Rule("L0B", "nL0 × kL0 fits in L0B", lambda p, soc, t: t.nL0 * t.kL0 * p.in_bytes <= soc.l0b_bytes),
    Rule(
        "L0C",
        "mL0 × nL0 4-byte accumulators fit in L0C",
        lambda p, soc, t: t.mL0 * t.nL0 * ACCUMULATOR_BYTES <= soc.l0c_bytes,
    ),
    Rule(
        "BIAS",
        "nL0 4-byte bias values fit in the bias table",
        lambda p, soc, t: p.bias * t.nL0 * ACCUMULATOR_BYTES <= soc.bias_table_bytes,
    ),
    Rule(
        "SCALE",
        "nL0 8-byte per-channel scales fit in the fixpipe buffer",
        lambda p, soc, t: (p.quant == "per_channel") * t.nL0 * SCALE_BYTES <= soc.fixpipe_bytes,
    ),
    Rule(
        "MX",
        "kL0 is a multiple of 64 with MX scales",
        lambda p, soc, t: (p.quant == "mx") * t.kL0 % MX_DEPTH_UNIT < 1,
    ),
    Rule(
        "SPLIT",
        "enable_split_k needs an fp32 or int32 output, and no bias, scales or batch",
        lambda p, soc, t: t.enable_split_k <= can_split(p),
    ),
)

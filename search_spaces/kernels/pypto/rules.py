"""The limits of `set_cube_tile_shapes`, from PyPTO's manual and compiler. No buffer is doubled."""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.kernels.catlass.rules import alignment
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.soc import Soc
from search_spaces.table import Bools, Floats, Ints, Table, round_up

SCALE_BYTES = 8
MX_DEPTH_UNIT = 64


def _padded(p: Problem, rows: Ints) -> Ints:
    """Round rows up as the manual does when it sizes a buffer: to 32 for 8-bit inputs."""
    return round_up(rows, alignment(p))


def l1_bytes(p: Problem, t: Table) -> tuple[Floats, Floats]:
    return _padded(p, t.mL1) * t.kAL1 * p.in_bytes, t.nL1 * t.kBL1 * p.in_bytes


def can_split(p: Problem) -> bool:
    return p.out_dtype in ("fp32", "int32") and not p.bias and p.quant == "none" and p.batch == 1


def _aligned(p: Problem, soc: Soc, t: Table) -> Bools:
    # The manual asks for 32 bytes along M too. The compiler does not, and PyPTO's int8 models use 16 rows.
    row_unit = alignment(p) if p.trans_a else FRACTAL_ROWS
    others = t.kL0 | t.kAL1 | t.kBL1 | t.nL0 | t.nL1
    aligned: Bools = ((t.mL0 | t.mL1) % row_unit == 0) & (others % alignment(p) == 0)
    return aligned


def _depths_nest(p: Problem, soc: Soc, t: Table) -> Bools:
    deeper = np.maximum(t.kAL1, t.kBL1)
    shallower = np.minimum(t.kAL1, t.kBL1)
    task_k = np.where(t.enable_split_k, shallower, p.k)
    nested: Bools = (deeper % shallower == 0) | (deeper >= task_k)
    return nested


RULES = (
    Rule(
        "AL",
        "every side is a multiple of 16 elements; K, N and a transposed A's M also of 32 bytes",
        _aligned,
    ),
    Rule(
        "NEST",
        "each L1 side is a multiple of its L0 side",
        lambda p, soc, t: t.mL1 % t.mL0 + t.nL1 % t.nL0 + t.kAL1 % t.kL0 + t.kBL1 % t.kL0 == 0,
    ),
    Rule(
        "DEPTHS", "the deeper of kAL1 and kBL1 is a multiple of the other, or covers a task's K", _depths_nest
    ),
    Rule.fits(
        "L1",
        "the L1 tiles of A and B fit in L1",
        lambda p, soc, t: np.add(*l1_bytes(p, t)),
        lambda soc: soc.l1_bytes,
    ),
    Rule.fits(
        "L0A",
        "mL0 × kL0 fits in L0A",
        lambda p, soc, t: _padded(p, t.mL0) * t.kL0 * p.in_bytes,
        lambda soc: soc.l0a_bytes,
    ),
    Rule.fits(
        "L0B",
        "nL0 × kL0 fits in L0B",
        lambda p, soc, t: t.nL0 * t.kL0 * p.in_bytes,
        lambda soc: soc.l0b_bytes,
    ),
    Rule.fits(
        "L0C",
        "mL0 × nL0 4-byte accumulators fit in L0C",
        lambda p, soc, t: _padded(p, t.mL0) * t.nL0 * ACCUMULATOR_BYTES,
        lambda soc: soc.l0c_bytes,
    ),
    Rule.fits(
        "BIAS",
        "nL0 4-byte bias values fit in the bias table",
        lambda p, soc, t: p.bias * t.nL0 * ACCUMULATOR_BYTES,
        lambda soc: soc.bias_table_bytes,
    ),
    Rule.fits(
        "SCALE",
        "nL0 8-byte per-channel scales fit in the fixpipe buffer",
        lambda p, soc, t: (p.quant == "per_channel") * t.nL0 * SCALE_BYTES,
        lambda soc: soc.fixpipe_bytes,
    ),
    Rule(
        "MX",
        "kL0 is a multiple of 64 with MX scales",
        lambda p, soc, t: (p.quant == "mx") * t.kL0 % MX_DEPTH_UNIT == 0,
    ),
    Rule(
        "SPLIT",
        "enable_split_k needs an fp32 or int32 output, and no bias, scales or batch",
        lambda p, soc, t: t.enable_split_k <= can_split(p),
    ),
)

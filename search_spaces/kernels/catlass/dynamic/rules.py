"""The run-time blocks assert nothing: these are the limits of their buffers and of their build."""

import numpy as np

from search_spaces.kernel import Rule
from search_spaces.kernels.catlass import rules, space
from search_spaces.kernels.catlass.dynamic.variants import Serial, as_launched, deepest_l0_k, stages
from search_spaces.kernels.catlass.padding import nz_pass_fails
from search_spaces.problem import Problem
from search_spaces.schedule import Padding
from search_spaces.soc import Soc
from search_spaces.table import Bools, Table


def _compiled(p: Problem, soc: Soc, t: Table) -> Bools:
    if p.dtype == "int8":
        return np.equal(t.serial, Serial.PER_TOKEN)
    return (t.serial <= Serial.STREAM_K) | np.equal(t.serial, Serial.STAGED_OUTPUT)


def _padding_compiled(p: Problem, soc: Soc, t: Table) -> Bools:
    pads = (t.serial >= Serial.PADDED) & (t.serial < Serial.PER_TOKEN)
    return np.where(pads, t.pad_a % Padding.NZ + t.pad_b % Padding.NZ, t.pad_a + t.pad_b + t.pad_c) < 1


def _padding_is_right(p: Problem, soc: Soc, t: Table) -> Bools:
    a_fails, b_fails = nz_pass_fails(as_launched(p))
    return t.pad_a * a_fails + t.pad_b * b_fails < 1


def _l0_depth(p: Problem, soc: Soc, t: Table) -> Bools:
    deepest = deepest_l0_k(p, soc, t)
    return np.where(t.serial == Serial.PER_TOKEN, t.l0_k <= deepest, t.l0_k == deepest)


def _one_step(p: Problem, soc: Soc, t: Table) -> Bools:
    return np.where(t.serial == Serial.SMALL, (space.task_count(p, t) == t.cores) & (t.l1_k >= p.k), True)


RULES = (
    Rule("SERIAL", "serial is 0, 1, 2, 3, 4 or 10 for fp16 and bf16, and 11 for int8", _compiled),
    Rule("PAD", "only serials 2, 3, 4 and 10 pad; pad_a and pad_b are 0 or 3 (NZ)", _padding_compiled),
    Rule(
        "PAD_BF16",
        "a bf16 operand of over 1,024 short, unaligned rows is not padded, which would give wrong numbers",
        _padding_is_right,
    ),
    Rule.fits(
        "L1",
        "two L1 tiles of A and of B fit in L1 (one for serial 1)",
        lambda p, soc, t: stages(t) * t.l1_k * (t.l1_m + t.l1_n) * p.in_bytes,
        lambda soc: soc.l1_bytes,
    ),
    Rule("L0", "l0_k is the most of l1_k that fits L0A and L0B; serial 11 may take less", _l0_depth),
    rules.L0C,
    rules.EQ,
    rules.AL,
    rules.CORES,
    Rule("SMALL", "serial 1 has one core for each tile, and all of K in one L1 tile", _one_step),
    Rule(
        "SPLIT",
        "only serial 3 has a split factor, and every slice of K has an L1 tile",
        lambda p, soc, t: np.where(t.serial == Serial.SPLIT_K, rules.SPLIT.holds(p, soc, t), t.split_k <= 1),
    ),
)

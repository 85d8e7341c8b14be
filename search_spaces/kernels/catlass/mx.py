"""`catlass.mx`: examples 53 and 54 on Ascend 950. Every 32 elements along K share one e8m0 scale."""

from dataclasses import replace
from typing import Any

import numpy as np

from search_spaces.dtypes import FLOATS, MX_TYPES
from search_spaces.kernel import Evidence, Rule
from search_spaces.kernels.catlass import rules, space
from search_spaces.kernels.catlass.base import (
    CatlassKernel,
    ascend950_example_tiling,
    tiled_schedule,
    tla_shape,
)
from search_spaces.problem import Problem
from search_spaces.schedule import Schedule
from search_spaces.soc import ARCH_950, Soc
from search_spaces.table import Floats, Table, Tiling, floor_pow2, round_up

_DEPTH_UNIT = 64
_SCALE_STEPS = 16
"""One load of scales serves this many L1 steps."""
_SCALE_BYTES = _SCALE_STEPS / 32


def _deepest_l1_k(p: Problem, soc: Soc, t: Table) -> Floats:
    bytes_per_k = rules.STAGES * (t.l1_m + t.l1_n) * (p.in_bytes + _SCALE_BYTES)
    return (soc.l1_bytes - t.l1_n * p.bias_bytes) / bytes_per_k


def _vary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """The shortest K still needs a depth of 64."""
    return space.vary_depth(replace(p, k=round_up(p.k, _DEPTH_UNIT)), soc, t)


class Mx(CatlassKernel):
    name = "catlass.mx"
    summary = "fp8 and fp4 matmul with MX scales (CATLASS examples 53 and 54)"
    takes = "fp8 and fp4 with e8m0 scales (quant=mx), to fp32, bf16 or fp16; a bias; ND"
    evidence = Evidence(rules="read from the source's asserts", model="no timings of this kernel or chip")
    archs = (ARCH_950,)
    types = dict.fromkeys(MX_TYPES, FLOATS)
    features = frozenset({"quant", "bias"})
    rules = (
        Rule(
            "L1",
            "two L1 tiles of A and of B, the scales of 16 steps for each, and the bias fit in L1",
            lambda p, soc, t: t.l1_k <= _deepest_l1_k(p, soc, t),
        ),
        *(rule for rule in rules.BLOCK_RULES if rule is not rules.L1),
        Rule(
            "MX", "l1_k and l0_k are multiples of 64", lambda p, soc, t: (t.l1_k | t.l0_k) % _DEPTH_UNIT < 1
        ),
        rules.BIAS,
        rules.NO_SPLIT,
    )
    moves = (_vary_depth, space.vary_order)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        if p.dtype == "fp4" and (p.a_stride | p.b_stride) % 2:
            return "fp4 rows must be whole bytes: an even number of elements"
        return None if p.quant == "mx" else "needs quant=mx"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        tiling = ascend950_example_tiling(p, soc)
        # The fp4 tile fills L1, so a bias needs half the depth.
        l1_k = 2 * tiling["l0_k"] // (1 + (p.bias and p.dtype == "fp4"))
        return tiling | {"l1_k": l1_k, "swizzle_direction": 0}

    def seeds(self, p: Problem, soc: Soc) -> Table:
        t = space.output_tiles(p, soc)
        l1_k = np.maximum(np.minimum(t.l1_k, floor_pow2(_deepest_l1_k(p, soc, t))), _DEPTH_UNIT)
        return t.set(l1_k=l1_k, l0_k=np.clip(t.l0_k, _DEPTH_UNIT, l1_k))

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(p, t)

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        return tla_shape(sides)

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        native = super().native(p, soc, tiling)
        native["text"] += f"\nusing DispatchPolicy = Gemm::MmadMx<Arch::Ascend950, true, {_SCALE_STEPS}>;"
        return native

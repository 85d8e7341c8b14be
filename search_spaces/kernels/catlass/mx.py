"""`catlass.mx` and `catlass.mx_a8w4`, on Ascend 950. Every 32 elements along K share one e8m0 scale."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from search_spaces.dtypes import FLOATS, MX_TYPES
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import limits, rules, space
from search_spaces.kernels.catlass.base import (
    CatlassKernel,
    ascend950_example_tiling,
    move_on,
    tiled_schedule,
    tla_shape,
)
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Schedule
from search_spaces.soc import ARCH_950, Soc
from search_spaces.table import Floats, Table, Tiling, floor_pow2, round_up

_DEPTH_UNIT = 64
_SCALE_STEPS = 16
"""One load of scales serves this many L1 steps."""
_SCALE_BYTES = _SCALE_STEPS / 32
_CAST_BUFFER_BYTES = 32 * 1024
"""Where each of a cube's two vector cores widens its half of an L1 tile of B. Nothing asserts it."""


def _l1_bytes_per_k(p: Problem, t: Table) -> Floats:
    return rules.STAGES * (t.l1_m + t.l1_n) * (p.in_bytes + _SCALE_BYTES)


def _in_whole_steps(p: Problem) -> Problem:
    """Round K up: the shortest K still needs a depth of 64."""
    return replace(p, k=round_up(p.k, _DEPTH_UNIT))


def _no_deeper_than(t: Table, deepest: Floats) -> Table:
    l1_k = np.maximum(np.minimum(t.l1_k, floor_pow2(deepest)), _DEPTH_UNIT)
    return t.set(l1_k=l1_k, l0_k=np.clip(t.l0_k, _DEPTH_UNIT, l1_k))


class Mx(CatlassKernel):
    name = "catlass.mx"
    summary = "fp8 and fp4 matmul with MX scales, plain or grouped (CATLASS examples 53, 54 and 55)"
    takes = "fp8 and fp4 with e8m0 scales (quant=mx), to fp32, bf16 or fp16; a bias; groups; an NZ B"
    evidence = Evidence(
        rules="read from the source's asserts", model="no timings of this kernel; DeepGEMM's on Ascend 950"
    )
    archs = (ARCH_950,)
    types: Mapping[str, tuple[str, ...]] = dict.fromkeys(MX_TYPES, FLOATS)
    features = frozenset({"quant", "bias", "groups", "format_b"})
    rules: tuple[Rule, ...] = (
        Rule.fits(
            "L1",
            "two L1 tiles of A and of B, the scales of 16 steps for each, and the bias fit in L1",
            lambda p, soc, t: t.l1_k * _l1_bytes_per_k(p, t) + t.l1_n * p.bias_bytes,
            lambda soc: soc.l1_bytes,
        ),
        *(rule for rule in rules.BLOCK_RULES if rule is not rules.L1),
        Rule(
            "MX", "l1_k and l0_k are multiples of 64", lambda p, soc, t: (t.l1_k | t.l0_k) % _DEPTH_UNIT < 1
        ),
        rules.BIAS,
        rules.NO_SPLIT,
    )
    moves = (move_on(_in_whole_steps, space.vary_depth), space.vary_order)
    shared_header = "storage"

    def limit(self, p: Problem, soc: Soc) -> str | None:
        return limits.storage(p) or limits.scales(p, "mx")

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        tiling = ascend950_example_tiling(p, soc)
        # The fp4 tile fills L1, so a bias needs half the depth.
        tiling["l1_k"] = tiling["l0_k"] if p.bias and p.dtype == "fp4" else 2 * tiling["l0_k"]
        return tiling if p.groups > 1 else tiling | {"swizzle_direction": 0}

    def seeds(self, p: Problem, soc: Soc) -> Table:
        t = space.output_tiles(p, soc)
        return _no_deeper_than(t, (soc.l1_bytes - t.l1_n * p.bias_bytes) / _l1_bytes_per_k(p, t))

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(p, t)

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        return tla_shape(sides)

    def more_native(self, p: Problem, soc: Soc, tiling: Tiling) -> list[str]:
        return [f"using DispatchPolicy = Gemm::MmadMx<Arch::Ascend950, true, {_SCALE_STEPS}>;"]

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        return [limits.GROUP_BIAS] if p.bias and p.groups > 1 else []


class MxA8W4(Mx):
    """The vector cores widen B to fp8 and write it straight into L1, so the cube's rules are those of fp8."""

    name = "catlass.mx_a8w4"
    summary = "fp8 by fp4 matmul with MX scales, plain or grouped (CATLASS examples 59 and 74)"
    takes = (
        "fp8 by fp4 with e8m0 scales (quant=mx), to fp32, bf16 or fp16; a bias; groups; B transposed or NZ"
    )
    evidence = Evidence(rules="read from the source's asserts and buffers", model="no timings of this kernel")
    types = {"fp8": FLOATS}
    weight_types = {"fp8": ("fp4",)}
    rules = (
        *Mx.rules,
        Rule.fits(
            "UB",
            "half of an L1 tile of B, widened to fp8, fits in a vector core's cast buffer",
            lambda p, soc, t: t.l1_n * round_up(t.l1_k // 2, _DEPTH_UNIT),
            lambda soc: _CAST_BUFFER_BYTES,
        ),
    )

    def limit(self, p: Problem, soc: Soc) -> str | None:
        # A row-major B passes the asserts, and is then read as if it were column-major.
        if p.format_b == "nd" and not p.trans_b:
            return "needs a transposed or NZ B"
        return super().limit(p, soc)

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        side = 256 if p.groups > 1 else 128
        return ascend950_example_tiling(p, soc, side, side) | {"l1_k": side, "swizzle_direction": 0}

    def seeds(self, p: Problem, soc: Soc) -> Table:
        t = super().seeds(p, soc)
        return _no_deeper_than(t, 2 * _CAST_BUFFER_BYTES / t.l1_n)

    def more_native(self, p: Problem, soc: Soc, tiling: Tiling) -> list[str]:
        layout = "Weight4BitnZ;  // N × K, in fractals of 16 × 32" if p.format_b == "nz" else "ColumnMajor;"
        return [
            f"using LayoutPrologueB = layout::{layout}",
            f"static constexpr uint32_t L1_SCALE_FACTOR_K = {_SCALE_STEPS};",
        ]

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        changes = {
            "it reads B as N × K, so transpose the weights before you pack them": not p.trans_b,
            "example 74 has one bias for all groups, so pass the block each group's": p.bias and p.groups > 1,
        }
        return [change for change, needed in changes.items() if needed]

"""`catlass.w8a16` (example 30) and `catlass.w4a8` (example 32): weights narrower than the cube's type.

The vector cores widen each L1 tile of B into a workspace, from which the cube loads it. From there on the
block is the ping-pong one, with the rules of A's type.
"""

import numpy as np

from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import limits, rules, space
from search_spaces.kernels.catlass.base import CatlassKernel, padding_example_tiling, tiled_schedule
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Table, Tiling, floor_pow2, round_up

_INT4_CAST_ROWS = 32
_INT4_CAST_ELEMENTS = 24 * 1024
"""Example 32 widens 32 rows at a time, whatever their length, in buffers of this size. Nothing asserts it."""


class _Widening(CatlassKernel):
    archs = (ARCH_A2,)
    shared_header = "widening"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return padding_example_tiling(p, soc)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(p, t)

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        """Count two widened L1 tiles of B for each core."""
        return int(rules.STAGES * tiling["l1_k"] * tiling["l1_n"] * p.in_bytes) * tiling["cores"]


class W8A16(_Widening):
    name = "catlass.w8a16"
    summary = "fp16 or bf16 by int8 weights, plain or grouped (CATLASS example 30)"
    takes = "fp16 or bf16 by int8, with one scale (quant=none) or per-channel scales; a bias; groups; an NZ B"
    evidence = Evidence(
        rules="read from the source's asserts", model="no timings of this kernel; CANN's operator on A2"
    )
    types = {"fp16": ("fp16",), "bf16": ("bf16",)}
    weight_types = dict.fromkeys(types, ("int8",))
    features = frozenset({"quant", "bias", "groups", "format_b"})
    rules = (*rules.BLOCK_RULES, rules.BIAS, rules.NO_SPLIT)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        return limits.scales(p, "none", "per_channel") or limits.storage(p)

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        changes = {
            "its PrologueB gives only fp16, so write one that gives bf16": p.dtype == "bf16",
            "its PrologueB has one scale for all of B, so give it one for each column": p.quant != "none",
            "its PrologueB reads only ND, so let it read fractals": p.format_b == "nz",
            "its block has no bias, so add one as example 20's block does": p.bias,
            "it has no groups, so call its block from example 02's loop": p.groups > 1,
        }
        return [change for change, needed in changes.items() if needed]


class W4A8(_Widening):
    name = "catlass.w4a8"
    summary = "int8 by int4 weights that are widened to int8 (CATLASS example 32)"
    takes = "int8 by int4, to int32, or to fp16 with one scale (quant=none); ND"
    evidence = Evidence(rules="read from the source's asserts and buffers", model="no timings of this kernel")
    types = {"int8": ("fp16", "int32")}
    weight_types = {"int8": ("int4",)}
    rules = (
        *rules.BLOCK_RULES,
        Rule.fits(
            "UB",
            "32 rows of B's L1 tile, transposed or not, fit in the cast's buffer",
            lambda p, soc, t: _INT4_CAST_ROWS * round_up(np.maximum(t.l1_k, t.l1_n), 64),
            lambda soc: _INT4_CAST_ELEMENTS,
            unit="elements",
        ),
        rules.NO_SPLIT,
    )

    def limit(self, p: Problem, soc: Soc) -> str | None:
        return limits.storage(p)

    def seeds(self, p: Problem, soc: Soc) -> Table:
        t = space.output_tiles(p, soc)
        l1_k = np.minimum(t.l1_k, floor_pow2(_INT4_CAST_ELEMENTS // _INT4_CAST_ROWS))
        return t.set(l1_k=l1_k, l0_k=np.minimum(t.l0_k, l1_k))

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        return (
            ["for an int32 output, use example 30's TileCopyWithPrologue"] if p.out_dtype == "int32" else []
        )

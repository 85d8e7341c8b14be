"""`catlass.quant`: example 42. The cube writes int32 tiles, and the vector cores scale them."""

from typing import Any

from search_spaces.dtypes import FLOATS
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import rules
from search_spaces.kernels.catlass.base import (
    PADDING_EXAMPLE_SCHEDULERS,
    CatlassKernel,
    dequantise_slots_bytes,
    padding_example_tiling,
    tiled_schedule,
    tla_shape,
)
from search_spaces.kernels.catlass.padding import STRIDE_LIMIT, needs_padding, padding_chunks
from search_spaces.problem import Problem
from search_spaces.schedule import Finish, Padding, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Table, Tiling, round_up


class Quant(CatlassKernel):
    name = "catlass.quant"
    summary = "int8 matmul with dequantisation (CATLASS example 42)"
    takes = "int8 with per-channel or per-token scales, to bf16, fp16 or fp32; ND or NZ operands"
    evidence = Evidence(rules="the compiler's verdicts", model="device timings of examples 12 and 44 on A2")
    archs = (ARCH_A2,)
    types = {"int8": FLOATS}
    features = frozenset({"quant", "format_a", "format_b"})
    rules = (*rules.BLOCK_RULES, rules.NO_SPLIT)
    scheduler_names = PADDING_EXAMPLE_SCHEDULERS

    def limit(self, p: Problem, soc: Soc) -> str | None:
        return None if p.quant in ("per_channel", "per_token") else "needs quant=per_channel or per_token"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return padding_example_tiling(p, soc)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        pad_a, pad_b = (padded * Padding.BLOCK_ND for padded in needs_padding(p))
        return tiled_schedule(
            p, t, preload=1, shuffle_k=1, pad_a=pad_a, pad_b=pad_b, finish=Finish.DEQUANTISE
        )

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        """Two int32 tiles for each core, and the padded operands in whole L1 tiles."""
        pad_a, pad_b = needs_padding(p)
        m, n, k = map(round_up, (p.m, p.n, p.k), (tiling["l1_m"], tiling["l1_n"], tiling["l1_k"]))
        return dequantise_slots_bytes(tiling) + pad_a * m * k + pad_b * k * n

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        native = super().native(p, soc, tiling)
        operands = {"A": (p.format_a, p.a_stride), "B": (p.format_b, p.b_stride)}
        for operand, (layout, stride) in operands.items():
            if layout == "nd" and stride >= STRIDE_LIMIT:
                native["text"] += (
                    f"\n// Warning: example 42 pads {operand}'s rows of 65,536 or more wrongly, "
                    "and gives wrong numbers, unless you also replace its chunk:"
                    f"\nconstexpr uint32_t computeLength{operand} = {padding_chunks(p, tiling)[operand]};"
                )
        return native

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        return tla_shape(sides)

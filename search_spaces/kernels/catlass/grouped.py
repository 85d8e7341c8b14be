"""`catlass.grouped`: examples 02 and 10, the experts of an MoE layer. Each group of rows has its own B."""

from typing import Any

import numpy as np

from search_spaces.dtypes import FLOATS, FRACTAL_ROWS
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import rules
from search_spaces.kernels.catlass.base import (
    CatlassKernel,
    dequantise_slots_bytes,
    example_tiling,
    tiled_schedule,
)
from search_spaces.problem import Problem
from search_spaces.schedule import Finish, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Ints, Table, Tiling


def _l0_stages(p: Problem, soc: Soc, t: Table) -> tuple[Ints, Ints]:
    """Example 02 gives four L0 buffers to the operand that has room for them, and example 10 two to each."""
    a, b = (
        np.where((4 * side * t.l0_k * p.in_bytes <= room) & (p.quant == "none"), 4, 2)
        for side, room in ((t.l0_m, soc.l0a_bytes), (t.l0_n, soc.l0b_bytes))
    )
    return a, b


class Grouped(CatlassKernel):
    name = "catlass.grouped"
    summary = "Grouped matmul for the experts of an MoE layer (CATLASS examples 02 and 10)"
    takes = "groups of fp16, bf16, int8 to int32, or int8 with per-token scales to bf16 or fp16; an NZ B"
    evidence = Evidence(
        rules="read from the source: the same asserts as basic",
        model="no timings of this kernel; groups are taken to be evenly loaded",
    )
    archs = (ARCH_A2,)
    types = {"fp16": ("fp16",), "bf16": ("bf16",), "int8": ("int32", "fp16", "bf16")}
    features = frozenset({"groups", "quant", "format_b"})
    rules = (*rules.BLOCK_RULES, rules.NO_SPLIT)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        if p.groups == 1:
            return "needs more than one group"
        wanted = "per_token" if p.dtype == "int8" and p.out_dtype in FLOATS else "none"
        if p.quant != wanted:
            return f"needs quant={wanted} for {p.out_dtype} from {p.dtype}"
        # The kernel steps from one group's B to the next by K × N elements, which leaves no room for padding.
        if p.format_b == "nz" and (p.b_stride % p.c0 or p.k * p.n // p.b_stride % FRACTAL_ROWS):
            return "an NZ B must be whole fractals"
        return None

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        if p.quant != "none":
            return example_tiling(p, soc) | {"swizzle_direction": 0}
        if p.k > p.n:
            return example_tiling(p, soc, 256, 128) | {"swizzle_direction": 0}
        return example_tiling(p, soc) | {"swizzle_direction": 1}

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        scaled = p.quant != "none"
        l0a_buffers, l0b_buffers = _l0_stages(p, soc, t)
        return tiled_schedule(
            p,
            t,
            l0a_buffers=l0a_buffers,
            l0b_buffers=l0b_buffers,
            preload=1,
            shuffle_k=1,
            unit_flag=not scaled,
            finish=scaled * Finish.DEQUANTISE,
        )

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        return dequantise_slots_bytes(tiling) * (p.quant != "none")

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        native = super().native(p, soc, tiling)
        for operand, stages in zip("AB", _l0_stages(p, soc, Table(tiling)), strict=True):
            native["text"] += f"\nconstexpr uint32_t l0{operand}Stages = {stages[0]};"
        return native

"""`catlass.grouped`: examples 02, 10 and 60, the experts of an MoE layer. Each group has its own B."""

import numpy as np

from search_spaces.dtypes import FLOATS
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import limits, rules
from search_spaces.kernels.catlass.base import (
    CatlassKernel,
    ascend950_example_tiling,
    dequantise_slots_bytes,
    example_tiling,
    tiled_schedule,
    tla_shape,
)
from search_spaces.problem import Problem
from search_spaces.schedule import Finish, Schedule
from search_spaces.soc import ARCH_950, ARCH_A2, Soc
from search_spaces.table import Ints, Table, Tiling


def _preloads(p: Problem, soc: Soc) -> bool:
    """Say whether the block is A2's preloading one. It has no bias, so a bias takes the ping-pong block."""
    return soc.arch == ARCH_A2 and not p.bias


def _l0_stages(p: Problem, soc: Soc, t: Table) -> tuple[Ints, Ints]:
    """Give the L0 buffers of A and B: in example 02 four where there is room, and in example 10 two."""
    a, b = (
        np.where((4 * side * t.l0_k * p.in_bytes <= room) & (p.quant == "none"), 4, 2)
        for side, room in ((t.l0_m, soc.l0a_bytes), (t.l0_n, soc.l0b_bytes))
    )
    return a, b


class Grouped(CatlassKernel):
    name = "catlass.grouped"
    summary = "Grouped matmul for the experts of an MoE layer (CATLASS examples 02, 10 and 60)"
    takes = "groups of fp16, bf16, int8 to int32; on A2 and A3, int8 with per-token scales; a bias; an NZ B"
    evidence = Evidence(
        rules="read from the source: the same asserts as basic",
        model="no timings of this kernel; groups are taken to be evenly loaded",
    )
    archs = (ARCH_A2, ARCH_950)
    types = {"fp16": ("fp16",), "bf16": ("bf16",), "int8": ("int32", "fp16", "bf16")}
    features = frozenset({"groups", "quant", "format_b", "bias"})
    rules = (*rules.BLOCK_RULES, rules.BIAS, rules.NO_SPLIT)
    shared_header = "scaled"

    def limit(self, p: Problem, soc: Soc) -> str | None:
        if p.groups == 1:
            return "needs more than one group"
        wanted = "per_token" if p.dtype == "int8" and p.out_dtype in FLOATS else "none"
        if p.quant != wanted:
            return f"needs quant={wanted} for {p.out_dtype} from {p.dtype}"
        if p.quant != "none" and soc.arch == ARCH_950:
            return "takes no scales on Ascend 950"
        return limits.storage(p)

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        if soc.arch == ARCH_950:
            return ascend950_example_tiling(p, soc)
        if p.quant != "none":
            return example_tiling(p, soc) | {"swizzle_direction": 0}
        if p.k > p.n:
            return example_tiling(p, soc, 256, 128) | {"swizzle_direction": 0}
        return example_tiling(p, soc) | {"swizzle_direction": 1}

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        scaled = p.quant != "none"
        finish = Finish.DEQUANTISE if scaled else Finish.NONE
        if not _preloads(p, soc):
            return tiled_schedule(p, t, finish=finish)
        l0a_buffers, l0b_buffers = _l0_stages(p, soc, t)
        return tiled_schedule(
            p,
            t,
            l0a_buffers=l0a_buffers,
            l0b_buffers=l0b_buffers,
            preload=1,
            shuffle_k=1,
            unit_flag=not scaled,
            finish=finish,
        )

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        return 0 if p.quant == "none" else dequantise_slots_bytes(tiling)

    def more_native(self, p: Problem, soc: Soc, tiling: Tiling) -> list[str]:
        if not _preloads(p, soc):
            return []
        a, b = _l0_stages(p, soc, Table(tiling))
        return [f"constexpr uint32_t l0AStages = {a[0]};", f"constexpr uint32_t l0BStages = {b[0]};"]

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        if not p.bias:
            return []
        block = ["use example 20's block, MmadAtlasA2PingpongBias"] if soc.arch == ARCH_A2 else []
        return [*block, limits.GROUP_BIAS]

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        return tla_shape(sides) if soc.arch == ARCH_950 else super().shape_type(soc, sides)

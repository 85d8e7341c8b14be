"""`catlass.quant` (example 42) and `catlass.quant_bias`. The vector cores scale the cube's int32 tiles."""

from collections.abc import Mapping

from search_spaces.dtypes import FLOATS
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import limits, rules
from search_spaces.kernels.catlass.base import (
    PADDING_EXAMPLE_SCHEDULERS,
    CatlassKernel,
    dequantise_slots_bytes,
    example_tiling,
    padding_example_tiling,
    tiled_schedule,
    tla_shape,
)
from search_spaces.kernels.catlass.padding import STRIDE_LIMIT, needs_padding, padding_chunks
from search_spaces.problem import Problem
from search_spaces.schedule import Finish, Padding, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Table, Tiling, round_up


class ScaledInt8(CatlassKernel):
    """What the kernels for int8 with scales have in common. Per-channel scales have token scales of 1."""

    types: Mapping[str, tuple[str, ...]] = {"int8": FLOATS}
    features = frozenset({"quant", "format_a", "format_b"})

    def limit(self, p: Problem, soc: Soc) -> str | None:
        return limits.scales(p, "per_channel", "per_token") or limits.storage(p)

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        overflows = soc.arch == ARCH_A2 and p.out_dtype == "fp32"
        return ["an fp32 output needs an EpilogueTileShape of 16 × 256"] if overflows else []

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        return tla_shape(sides)


class Quant(ScaledInt8):
    name = "catlass.quant"
    summary = "int8 matmul with dequantisation (CATLASS example 42)"
    takes = "int8 with per-channel or per-token scales, to bf16, fp16 or fp32; ND or NZ operands"
    evidence = Evidence(rules="the compiler's verdicts", model="device timings of examples 12 and 44 on A2")
    archs = (ARCH_A2,)
    rules = (*rules.BLOCK_RULES, rules.NO_SPLIT)
    scheduler_names = PADDING_EXAMPLE_SCHEDULERS

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return padding_example_tiling(p, soc)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        pad_a, pad_b = (padded * Padding.BLOCK_ND for padded in needs_padding(p))
        return tiled_schedule(
            p, t, preload=1, shuffle_k=1, pad_a=pad_a, pad_b=pad_b, finish=Finish.DEQUANTISE
        )

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        """Count two int32 tiles for each core, and the padded operands in whole L1 tiles."""
        pad_a, pad_b = needs_padding(p)
        m, n, k = map(round_up, (p.m, p.n, p.k), (tiling["l1_m"], tiling["l1_n"], tiling["l1_k"]))
        return dequantise_slots_bytes(tiling) + pad_a * m * k + pad_b * k * n

    def more_native(self, p: Problem, soc: Soc, tiling: Tiling) -> list[str]:
        operands = {"A": (p.format_a, p.a_stride), "B": (p.format_b, p.b_stride)}
        return [
            f"// Warning: example 42 pads {operand}'s rows of 65,536 or more wrongly, "
            "and gives wrong numbers, unless you also replace its chunk:\n"
            f"constexpr uint32_t computeLength{operand} = {padding_chunks(p, tiling)[operand]};"
            for operand, (layout, stride) in operands.items()
            if layout == "nd" and stride >= STRIDE_LIMIT
        ]

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        nz = ["its copies refuse NZ, so load an NZ operand with TileCopyTlaExt"]
        return super().adaptations(p, soc) + (nz if "nz" in (p.format_a, p.format_b) else [])


class QuantBias(ScaledInt8):
    """CATLASS ships no such kernel for A2, but it has both parts. Static W8A8 needs it for its zero point."""

    name = "catlass.quant_bias"
    summary = "int8 matmul with a bias and dequantisation (CATLASS example 20's block, 42's epilogue)"
    takes = "int8 with an int32 bias and per-channel or per-token scales, to bf16, fp16 or fp32; ND or NZ"
    evidence = Evidence(
        rules="read from the source's asserts", model="no timings of this kernel; CANN's operator on A2"
    )
    archs = (ARCH_A2,)
    features = ScaledInt8.features | {"bias"}
    rules = (*rules.BLOCK_RULES, rules.BIAS, rules.NO_SPLIT)
    shared_header = "scaled"

    def limit(self, p: Problem, soc: Soc) -> str | None:
        return super().limit(p, soc) if p.bias else "needs a bias"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return example_tiling(p, soc)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(p, t, finish=Finish.DEQUANTISE)

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        return dequantise_slots_bytes(tiling)

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        block = "in example 42, use the MmadAtlasA2PingpongBias block with an int32_t bias"
        return [block, *super().adaptations(p, soc)]

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        """Name the classic block's shapes: the TLA blocks can load a bias only on Ascend 950."""
        return CatlassKernel.shape_type(self, soc, sides)

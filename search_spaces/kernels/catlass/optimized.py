"""`catlass.optimized`: examples 06 and 21. It preloads, shuffles K, and pads unaligned operands to NZ."""

from search_spaces.dtypes import FRACTAL_ROWS
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import rules
from search_spaces.kernels.catlass.base import (
    PADDING_EXAMPLE_SCHEDULERS,
    PLAIN_TYPES,
    CatlassKernel,
    padding_example_tiling,
    tiled_schedule,
)
from search_spaces.kernels.catlass.padding import needs_padding, nz_bytes, nz_pass_fails
from search_spaces.problem import Problem
from search_spaces.schedule import Padding, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Table, Tiling


class PadsToNz(CatlassKernel):
    """A kernel whose vector cores may first copy an operand to NZ. That pass is wrong for some operands."""

    def pads(self, p: Problem) -> tuple[bool, bool]:
        """Say whether A, and B, are copied."""
        return needs_padding(p)

    def defect(self, p: Problem, soc: Soc) -> str | None:
        for operand, padded, fails in zip("AB", self.pads(p), nz_pass_fails(p), strict=True):
            if padded and fails:
                return f"its padding pass gives wrong numbers for this {p.dtype} {operand}"
        return None

    def safe_multiples(self, p: Problem) -> tuple[int, int, int]:
        if p.dtype != "bf16":
            return 1, 1, 1
        rows = {"m" if p.trans_a else "k": p.format_a == "nd"}
        b_axis = "k" if p.trans_b else "n"
        rows[b_axis] = rows.get(b_axis, False) or p.format_b == "nd"
        m, n, k = (FRACTAL_ROWS if rows.get(axis) else 1 for axis in "mnk")
        return m, n, k

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        pad_a, pad_b = self.pads(p)
        return pad_a * nz_bytes(p, p.m * p.k, p.a_stride) + pad_b * nz_bytes(p, p.k * p.n, p.b_stride)


class Optimized(PadsToNz):
    name = "catlass.optimized"
    summary = "Preloading matmul with shuffled K and a padding pass (CATLASS examples 06 and 21)"
    takes = "fp16, bf16, fp32, int8 to int32; ND or NZ operands"
    evidence = Evidence(rules="the compiler's verdicts", model="device timings on A2, without padding")
    archs = (ARCH_A2,)
    types = PLAIN_TYPES
    features = frozenset({"format_a", "format_b"})
    rules = (*rules.BLOCK_RULES, rules.NO_SPLIT)
    scheduler_names = PADDING_EXAMPLE_SCHEDULERS

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return padding_example_tiling(p, soc)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        pad_a, pad_b = self.pads(p)
        return tiled_schedule(
            p, t, preload=1, shuffle_k=1, pad_a=pad_a * Padding.NZ, pad_b=pad_b * Padding.NZ
        )

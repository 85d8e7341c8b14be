"""`catlass.basic`: the ping-pong block of examples 00, 01 and 20, and of example 43 on Ascend 950."""

from search_spaces.dtypes import FLOATS
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import rules
from search_spaces.kernels.catlass.base import (
    PLAIN_TYPES,
    CatlassKernel,
    ascend950_example_tiling,
    example_tiling,
    tiled_schedule,
    tla_shape,
)
from search_spaces.problem import Problem
from search_spaces.schedule import Schedule
from search_spaces.soc import ARCH_950, ARCH_A2, Soc
from search_spaces.table import Table, Tiling


class Basic(CatlassKernel):
    name = "catlass.basic"
    summary = "Ping-pong matmul (CATLASS examples 00, 01, 20 and 43)"
    takes = "fp16, bf16, fp32, int8 to int32; a bias or a batch; NZ only on Ascend 950"
    evidence = Evidence(rules="the compiler's verdicts", model="device timings on A2")
    archs = (ARCH_A2, ARCH_950)
    types = PLAIN_TYPES
    features = frozenset({"batch", "bias", "format_a", "format_b", "format_c"})
    rules = (*rules.BLOCK_RULES, rules.BIAS, rules.NO_SPLIT)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        if p.bias and p.batch > 1:
            return "the batched kernel has no bias"
        if soc.arch == ARCH_A2 and "nz" in (p.format_a, p.format_b, p.format_c):
            return "takes only ND on A2 and A3"
        if p.format_c == "nz" and p.out_dtype not in FLOATS:
            return "an NZ output must be fp16, bf16 or fp32"
        return None

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return example_tiling(p, soc) if soc.arch == ARCH_A2 else ascend950_example_tiling(p, soc)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(p, t)

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        return tla_shape(sides) if soc.arch == ARCH_950 else super().shape_type(soc, sides)

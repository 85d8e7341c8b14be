"""The options that describe a problem, or how to read a workload."""

from dataclasses import dataclass, fields
from typing import Annotated

from typer import Option

from search_spaces import Problem
from search_spaces.values import parse_counts
from tuner.workloads import Workload, WorkloadOptions, read_workload


@dataclass(frozen=True)
class ProblemFlags:
    batch: Annotated[int | None, Option(help="Independent matmuls in one call.")] = None
    dtype: Annotated[
        str | None, Option(help="fp16 (default), bf16, fp32, int8, int4, fp8, fp8_e5m2, fp4.")
    ] = None
    weight_dtype: Annotated[str | None, Option(help="B's type, where it is narrower than --dtype.")] = None
    out_dtype: Annotated[str | None, Option(help="As --dtype; int32 for int8, or bf16 with scales.")] = None
    trans_a: Annotated[bool, Option("--trans-a", help="A is stored KxM.")] = False
    trans_b: Annotated[bool, Option("--trans-b", help="B is stored NxK.")] = False
    format_a: Annotated[str | None, Option(help="nd (default), nz, or vector for AscendC's GEMV.")] = None
    format_b: Annotated[str | None, Option(help="nd (default) or nz.")] = None
    format_c: Annotated[str | None, Option(help="nd (default) or nz.")] = None
    bias: Annotated[bool, Option("--bias", help="A bias is added.")] = False
    groups: Annotated[int | None, Option(help="Experts of a grouped matmul; M is then the total.")] = None
    active_groups: Annotated[int | None, Option(help="How many of the groups get rows.")] = None
    quant: Annotated[
        str | None,
        Option(
            help="none (default), per_channel, per_token, mx; "
            "for a config.json also w8a8, w8a8_dynamic, w8a16, w4a8."
        ),
    ] = None
    sparse: Annotated[bool, Option("--sparse", help="B is 2:4 sparse.")] = False
    tf32: Annotated[bool, Option("--tf32", help="fp32 inputs are rounded to TF32.")] = False
    ib_share: Annotated[str | None, Option(help="AscendC's IBShare operand: none (default), a or b.")] = None
    intra_block: Annotated[bool, Option("--intra-block", help="AscendC's intra-block summation.")] = False

    def given(self) -> dict[str, object]:
        values = {item.name: getattr(self, item.name) for item in fields(ProblemFlags)}
        return {name: value for name, value in values.items() if value is not None and value is not False}

    def problem(self, shape: str) -> Problem:
        return Problem.from_shape(shape, self.given())


@dataclass(frozen=True)
class WorkloadFlags(ProblemFlags):
    tp: Annotated[int, Option(min=1, help="For a config.json: the tensor-parallel size.")] = 1
    ep: Annotated[int, Option(min=1, help="For a config.json: the expert-parallel size.")] = 1
    tokens: Annotated[str, Option(help="For a config.json: the token counts of a step.")] = "1,16,4096"

    def read(self, sources: list[str]) -> Workload:
        return read_workload(sources, self.options)

    @property
    def options(self) -> WorkloadOptions:
        return WorkloadOptions(self.given(), self.tp, parse_counts("tokens", self.tokens), self.ep)

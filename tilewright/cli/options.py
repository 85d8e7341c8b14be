"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from search_spaces import L2, Problem, Soc, Target, get_soc, targets_for
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.target import parse_l2
from search_spaces.values import parse_int
from tuner.runners import RunnerOptions
from tuner.workloads import Workload, WorkloadOptions, read_workload

DEFAULT_DB = "tilewright.db"
Db = Annotated[str, Option("--db", envvar="TILEWRIGHT_DB", help="A SQLite path or a postgresql:// URL.")]
Json = Annotated[bool, Option("--json", help="Print JSON Lines and nothing else.")]
SocName = Annotated[str, Option("--soc", help="The chip, such as Ascend910B3 or 910b3.")]
MaxCores = Annotated[int | None, Option(help="The cube cores that the calling process may use.")]
WorkloadFilter = Annotated[
    str | None, Option("--workload", help="Only this workload's problems; see `tilewright workloads`.")
]
OutputPath = Annotated[Path, Option("--output", "-o", help="Where to write.")]
Shape = Annotated[str, Argument(metavar="MxNxK")]
Sources = Annotated[
    list[str],
    Argument(metavar="WORKLOAD", help="MxNxK, a CSV of problems, a profile or its folder, or a config.json."),
]
Trials = Annotated[int, Option("--budget", min=1, max=100_000, help="Measurements for each problem.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The same seed gives the same search.")]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass of options as one parameter. Typer sees the fields."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }

    @wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{item.name: values.pop(item.name) for item in fields(group)})
            for name, group in groups.items()
        }
        command(**values, **built)

    flat = [
        member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, p in parameters.items()
        for member in (inspect.signature(groups[name]).parameters.values() if name in groups else (p,))
    ]
    run.__dict__["__signature__"] = inspect.Signature(flat)
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run


@dataclass(frozen=True)
class ProblemFlags:
    batch: Annotated[int | None, Option(help="Independent matmuls in one call.")] = None
    dtype: Annotated[
        str | None, Option(help="fp16 (default), bf16, fp32, int8, int4, fp8, fp8_e5m2, fp4.")
    ] = None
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
        Option(help="none (default), per_channel, per_token, mx; for a config.json also w8a8, w8a8_dynamic."),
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
    tokens: Annotated[str, Option(help="For a config.json: the token counts of a step.")] = "1,16,4096"

    def read(self, sources: list[str]) -> Workload:
        tokens = tuple(parse_int("tokens", count) for count in self.tokens.split(","))
        return read_workload(sources, WorkloadOptions(self.given(), self.tp, tokens))


@dataclass(frozen=True)
class TargetFlags:
    soc: SocName
    kernel: Annotated[str, Option(help="A kernel or a family; see `tilewright kernels`.")] = DEFAULT_FAMILY
    l2: Annotated[str, Option(help="cold or warm: whether the operands start in the L2 cache.")] = "cold"
    max_cores: MaxCores = None

    @property
    def chip(self) -> Soc:
        return get_soc(self.soc, self.max_cores)

    @property
    def policy(self) -> L2:
        return parse_l2(self.l2)

    def targets(self, problem: Problem) -> list[Target]:
        return targets_for(self.chip, self.kernel, problem, self.policy)


@dataclass(frozen=True)
class RunnerFlags:
    runner: Annotated[
        str | None, Option(help="model, replay or npu. Default: npu if present, else model.")
    ] = None
    replay: Annotated[Path | None, Option(help="A measurement CSV for the replay runner.")] = None
    device: Annotated[int, Option(min=0, help="The NPU to measure on.")] = 0
    python: Annotated[Path | None, Option(help="The Python that has torch and torch_npu.")] = None

    @property
    def options(self) -> RunnerOptions:
        return RunnerOptions(self.runner, self.replay, self.device, self.python)

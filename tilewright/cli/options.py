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
from tilewright.cli.missing_database import note_if_missing
from tuner.answers.user_kernels import use_kernel
from tuner.runners import RunnerOptions
from tuner.search.budget import OPTUNA_SAMPLERS, OUR_SAMPLER

DEFAULT_DB = "tilewright.db"
Db = Annotated[
    str,
    Option(
        "--db", envvar="TILEWRIGHT_DB", callback=note_if_missing, help="A SQLite path or a postgresql:// URL."
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON Lines and nothing else.")]
SocName = Annotated[str, Option("--soc", help="The chip, such as Ascend910B3 or 910b3.")]
KernelName = Annotated[
    str | None,
    Option(help="A kernel, a family or your kernel's FILE.toml; see `tilewright kernels`. Default: catlass."),
]
L2Policy = Annotated[str, Option(help="cold or warm: whether the operands start in the L2 cache.")]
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
Sampler = Annotated[
    str, Option(help=f"What chooses trials: {OUR_SAMPLER}, or Optuna's {', '.join(OPTUNA_SAMPLERS)}.")
]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The same seed gives the same search.")]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter. Typer sees the fields.

    The `kernel` of `TargetFlags` arrives as a registered name, even where a file was given.
    """
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }

    @wraps(command)
    def run(**values: Any) -> None:
        if any(issubclass(group, TargetFlags) for group in groups.values()) and values["kernel"] is not None:
            values["kernel"] = use_kernel(values["kernel"], values.get("db"))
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
class TargetFlags:
    soc: SocName
    kernel: KernelName = None
    l2: L2Policy = "cold"
    max_cores: MaxCores = None

    @property
    def chip(self) -> Soc:
        return get_soc(self.soc, self.max_cores)

    @property
    def policy(self) -> L2:
        return parse_l2(self.l2)

    def targets(self, problem: Problem) -> list[Target]:
        return targets_for(self.chip, self.kernel or DEFAULT_FAMILY, problem, self.policy)


@dataclass(frozen=True)
class RunnerFlags:
    runner: Annotated[
        str | None,
        Option(
            help="model, replay or npu. Default: a kernel file's commands, else npu if present, else model."
        ),
    ] = None
    replay: Annotated[Path | None, Option(help="A measurement CSV for the replay runner.")] = None
    device: Annotated[int, Option(min=0, help="The NPU to measure on.")] = 0
    python: Annotated[Path | None, Option(help="The Python that has torch and torch_npu.")] = None

    @property
    def options(self) -> RunnerOptions:
        return RunnerOptions(self.runner, self.replay, self.device, self.python)

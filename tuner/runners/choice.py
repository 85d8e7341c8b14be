"""Choosing and opening a runner."""

from dataclasses import dataclass
from pathlib import Path

from search_spaces import FieldError, Soc
from search_spaces.values import parse_choice
from tuner.runners.base import Runner
from tuner.runners.model import ModelRunner


@dataclass(frozen=True)
class RunnerOptions:
    name: str | None = None
    """None takes `replay` with a file, else `npu` where one is present, else `model`."""
    replay: Path | None = None
    device: int = 0
    python: Path | None = None


def open_runner(options: RunnerOptions, soc: Soc) -> Runner:
    from tuner.runners.npu import npu_present, open_npu_runner
    from tuner.runners.replay import ReplayRunner

    default = "replay" if options.replay else "npu" if options.name is None and npu_present() else "model"
    name = parse_choice(
        "runner", options.name or default, {name: name for name in ("model", "replay", "npu")}
    )
    if (name == "replay") != (options.replay is not None):
        raise FieldError("replay", "the replay runner, and no other, needs a measurement CSV")
    if options.replay is not None:
        return ReplayRunner(options.replay)
    return open_npu_runner(soc, options.device, options.python) if name == "npu" else ModelRunner()

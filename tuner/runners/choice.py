"""Choosing and opening a runner."""

from dataclasses import dataclass
from pathlib import Path

from search_spaces import FieldError, Soc
from search_spaces.kernels.user import KernelFile
from search_spaces.values import parse_choice
from tuner.runners.base import Runner
from tuner.runners.model import ModelRunner
from tuner.runners.npu import npu_present, open_npu_runner

RUNNERS = ("npu", "replay", "model")
"""From the best evidence to the least."""


@dataclass(frozen=True)
class RunnerOptions:
    name: str | None = None
    """None takes `replay` with a file, else `npu` where one is present or named, else `model`."""
    replay: Path | None = None
    device: int = 0
    python: Path | None = None


def open_runner(options: RunnerOptions, soc: Soc | None, file: KernelFile | None = None) -> Runner:
    """Open the runner that was asked for. With a `soc`, a device that is another chip is refused.

    A kernel's `file` that has `[measure]` is measured by its own commands, unless the options name a
    runner that needs no device.
    """
    if file and file.measure and not options.replay and (options.name or "npu").lower() in ("npu", "command"):
        from tuner.runners.command import CommandRunner

        return CommandRunner(file, options.device, options.python)
    if options.name is None and options.replay is None and soc and not soc.is_npu:
        return ModelRunner()
    name = _chosen(options)
    if (name == "replay") != (options.replay is not None):
        raise FieldError("replay", "the replay runner, and no other, needs a measurement CSV")
    if name == "npu":
        return open_npu_runner(soc, options.device, options.python)
    if options.device or options.python:
        raise FieldError("runner", f"--device and --python are for the npu runner, not for {name}")
    if options.replay is None:
        return ModelRunner()
    from tuner.runners.replay import ReplayRunner

    return ReplayRunner(options.replay)


def parse_runner(text: str) -> str:
    return parse_choice("runner", text, {name: name for name in RUNNERS})


def _chosen(options: RunnerOptions) -> str:
    if options.name:
        return parse_runner(options.name)
    if options.replay:
        return "replay"
    return "npu" if options.device or options.python or npu_present() else "model"

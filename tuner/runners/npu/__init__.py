"""The runner that measures on an NPU."""

from pathlib import Path

from search_spaces import FieldError, Soc
from tuner.runners.base import Runner


def npu_present() -> bool:
    return Path("/dev/davinci_manager").exists()


def open_npu_runner(soc: Soc, device: int, python: Path | None) -> Runner:
    raise FieldError("runner", "this host has no NPU")

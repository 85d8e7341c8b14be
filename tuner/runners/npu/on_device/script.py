"""Launches a kernel that is written in Python, as PyPTO's are.

Its source is a module with `bind(a, b, bias, scale, out)`, which gives a call that takes no arguments. The
first such call compiles the kernel.
"""

from __future__ import annotations

import importlib.metadata
import runpy
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from tilewright_client._npu.operands import Operands


class ScriptCompileError(Exception):
    """The first launch failed on the host. A fault on the device shows only when it is waited for."""


class ScriptLauncher:
    """Stands where a `Launcher` does, for one set of operands."""

    def __init__(self, source: str) -> None:
        # The compiler reads a function's source from its file, so the file lives as long as the launcher.
        self._file = tempfile.NamedTemporaryFile("w", suffix=".py", dir=".", encoding="utf-8")  # noqa: SIM115
        self._file.write(source)
        self._file.flush()
        self._bind = runpy.run_path(self._file.name)["bind"]
        self._launch: Callable[[], object] | None = None

    def new_workspace(self, beside: torch.Tensor) -> torch.Tensor:
        """Give an empty one: the kernel's own run time allocates what it needs."""
        return beside.new_empty(0, dtype=torch.uint8)

    def __call__(self, operands: Operands, out: torch.Tensor, workspace: torch.Tensor) -> None:
        if self._launch is not None:
            self._launch()
            return
        self._launch = launch = self._bind(operands.a, operands.b, operands.bias, operands.scale, out)
        try:
            launch()
        except Exception as error:
            raise ScriptCompileError(f"{type(error).__name__}: {error}") from error


def versions() -> dict[str, str]:
    """Give the versions of the installed packages that Python kernels need, by their toolchain names."""
    try:
        return {"PyPTO": importlib.metadata.version("pypto")}
    except importlib.metadata.PackageNotFoundError:
        return {}

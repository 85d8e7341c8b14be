"""Compiles the model with numba, and keeps the machine code on disk. Import it only to predict."""

import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

from search_spaces import block_order, core_load, dtypes, schedule
from search_spaces.table import Floats
from tuner.cost_model import beam, facts, reuse, timing, transfers
from tuner.cost_model.timing import time_us

_MODULES = (dtypes, schedule, block_order, core_load, facts, reuse, transfers, timing)
_OPTIONS = {"error_model": "numpy", "_nrt": False}
"""Nothing in the model raises or allocates. Without the code for either, it compiles and runs faster."""


def _scorer(digest: str) -> Callable[..., int]:
    """Close over the sources' digest: numba's cache by itself notices a change only to this file."""

    def score(
        problems: NDArray[Any],
        parameters: NDArray[Any],
        schedules: NDArray[Any],
        slack: float,
        place: bool,
        weights: Floats,
        sheet: Floats,
        times: Floats,
    ) -> int:
        """Fill `times`. `scoring.score` says what the arguments are."""
        best = 1e100
        for turn in range(len(times)):
            # Seeds end with the large tiles, which mostly lead. A final table starts with the leaders.
            index = turn if place else len(times) - 1 - turn
            problem, weight = problems[min(index, len(problems) - 1)], weights[min(index, len(weights) - 1)]
            times[index] = time_us(
                problem, parameters[0], schedules[index], slack * best / weight, place, sheet
            )
            best = min(best, times[index] * weight)
        return len(digest)

    return score


def _register_model() -> str:
    """Let compiled code call the model's plain functions, and give a digest of their sources."""
    for module in _MODULES:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                register_jitable(**_OPTIONS)(function)
    return hashlib.sha256(b"".join(Path(inspect.getfile(each)).read_bytes() for each in _MODULES)).hexdigest()


def _compile(function: Callable[..., Any]) -> Any:
    """Compile on the first call. The cache is beside the sources, or else in the user's cache folder."""
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:
        # Neither the install nor the user's cache folder can be written, as in a read-only container.
        folder = _own_temporary_folder()
        numba.config.CACHE_DIR = folder
        return numba.njit(cache=bool(folder), nogil=True, **_OPTIONS)(function)


def _own_temporary_folder() -> str:
    """Give a folder that only this user can write, since its files are run; or "" if there is none."""
    try:
        folder = Path(tempfile.gettempdir(), f"tilewright-model-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return ""
    return str(folder) if status.st_uid == os.getuid() and status.st_mode & 0o777 == 0o700 else ""


score = _compile(_scorer(_register_model()))
shape_handicaps = _compile(beam.shape_handicaps)
choose_leaders = _compile(beam.choose_leaders)

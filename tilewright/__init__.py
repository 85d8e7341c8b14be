"""Find, keep and serve the fastest matmul tilings for Ascend NPUs.

    import tilewright

    answer = tilewright.lookup("512x4096x7168", soc="Ascend910B3", dtype="bf16")

The command line, in `cli`, calls these same functions. Each is loaded on first use, so the import is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from db import Answer, DatabaseError
    from search_spaces import InputError, Problem
    from tilewright.asking import Prediction, candidates, lookup, native, predict
    from tilewright.reporting import report
    from tilewright.tuning import TuneResult, tune
    from tuner.report import Report

__version__ = "0.2.0"
__all__ = [
    "Answer",
    "DatabaseError",
    "InputError",
    "Prediction",
    "Problem",
    "Report",
    "TuneResult",
    "candidates",
    "lookup",
    "native",
    "predict",
    "report",
    "tune",
]

_MODULES = {
    **dict.fromkeys(("Answer", "DatabaseError"), "db"),
    **dict.fromkeys(("InputError", "Problem"), "search_spaces"),
    **dict.fromkeys(("Prediction", "candidates", "lookup", "native", "predict"), "tilewright.asking"),
    **dict.fromkeys(("TuneResult", "tune"), "tilewright.tuning"),
    "report": "tilewright.reporting",
    "Report": "tuner.report",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

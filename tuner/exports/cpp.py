"""One self-contained C++ header with a kernel's tilings."""

from pathlib import Path

from db import Database
from search_spaces import L2, InputError, Kernel, Soc
from tuner.exports.output import Report


def refusal(kernel: Kernel) -> str | None:
    """Why there is no header for this kernel, or None."""
    return None if kernel.family == "catlass" else "it has no tiling function of the user's"


def export(
    db: Database,
    soc: Soc,
    path: Path,
    *,
    kernel: str = "catlass.basic",
    l2: L2 = "cold",
    max_variants: int | None = None,
) -> Report:
    """`kernel` is one kernel's name, not a family."""
    raise InputError("this format cannot be written yet")

"""A folder for `TUNE_BANK_PATH`."""

from pathlib import Path

from db import Database
from search_spaces import L2, InputError, Soc
from tuner.exports.output import Report


def export(
    db: Database, soc: Soc, path: Path, *, include_predicted: bool = False, l2: L2 | None = None
) -> Report:
    """`path` is the folder. The report's paths are the bank files in it, and there may be none."""
    raise InputError("this format cannot be written yet")

"""Reads the arguments that the functions of the Python API share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from search_spaces import FieldError, Problem

DEFAULT_DB = "tilewright.db"


class ProblemFields(TypedDict, total=False):
    """What describes a problem beside its shape. Each is the command line's option of the same name."""

    batch: int
    dtype: str
    weight_dtype: str
    out_dtype: str
    trans_a: bool
    trans_b: bool
    format_a: str
    format_b: str
    format_c: str
    bias: bool
    groups: int
    active_groups: int
    quant: str
    sparse: bool
    tf32: bool
    ib_share: str
    intra_block: bool


def database_path(db: str | Path | None) -> str | Path:
    """Give the database that was named, or else the one that the command line would use."""
    return db or os.environ.get("TILEWRIGHT_DB") or DEFAULT_DB


def problem_from(shape: str | tuple[int, int, int] | Problem, fields: Mapping[str, object]) -> Problem:
    """Make a problem from `MxNxK` or `(m, n, k)` and its other fields. A misspelt field is an error."""
    for name in fields:
        if name not in ProblemFields.__annotations__:
            raise FieldError(
                name, f"is not a field of a problem: use {', '.join(ProblemFields.__annotations__)}"
            )
    if isinstance(shape, Problem):
        if fields:
            raise FieldError(next(iter(fields)), "cannot be given beside a Problem, which has all its fields")
        return shape
    return Problem.from_shape(shape if isinstance(shape, str) else "x".join(map(str, shape)), fields)

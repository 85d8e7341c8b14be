"""The part of the Python API that answers at once, and measures nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Unpack

from db import Answer
from search_spaces import FieldError, Problem, get_soc, kernels_named, targets_for
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.target import parse_l2
from search_spaces.values import parse_int
from tilewright.arguments import ProblemFields, database_path, problem_from
from tuner import answers
from tuner.answers.ranking import best_candidates
from tuner.answers.user_kernels import use_kernel, use_kernel_file
from tuner.cost_model.calibrated import Models
from tuner.formats.measurement_csv import open_measurement_csv
from tuner.formats.row_checks import check_rows
from tuner.formats.sheets import Row, Sheet, column_key

DEFAULT_TOP, MOST_CANDIDATES = 10, 10_000
_COMMENT_MARKS = {"cpp": "//", "python": "#"}


@dataclass(frozen=True)
class Prediction:
    """What `predict` says of one row. An illegal tiling, or a kernel with no model, has no times."""

    row: Mapping[str, str]
    violations: str
    """The names of the broken rules joined by `+`, or why the kernel refuses the problem."""
    predicted_us: float | None
    low_us: float | None
    high_us: float | None
    """With `low_us`, the 80% interval of the predicted time."""

    @property
    def legal(self) -> bool:
        return not self.violations


def lookup(
    shape: str | tuple[int, int, int] | Problem,
    *,
    soc: str,
    kernel: str | Path | None = None,
    l2: str = "cold",
    max_cores: int | None = None,
    db: str | Path | None = None,
    **fields: Unpack[ProblemFields],
) -> Answer:
    """Give the best known tiling for one problem. Its `source` says whether it was measured.

    `kernel` is a kernel, a family (by default `catlass`) or the path of a kernel file. Bad input raises
    `InputError`.

        lookup("512x4096x7168", soc="Ascend910B3", dtype="bf16", trans_b=True).tiling
    """
    problem = problem_from(shape, fields)
    named = use_kernel(kernel or DEFAULT_FAMILY, database_path(db))
    targets = targets_for(get_soc(soc, max_cores), named, problem, parse_l2(l2))
    with answers.read_database(database_path(db)) as database:
        return answers.lookup(database, targets)


def candidates(
    shape: str | tuple[int, int, int] | Problem,
    *,
    soc: str,
    kernel: str | Path | None = None,
    top: int = DEFAULT_TOP,
    fix: Mapping[str, int] | None = None,
    l2: str = "cold",
    max_cores: int | None = None,
    db: str | Path | None = None,
    **fields: Unpack[ProblemFields],
) -> list[Answer]:
    """List up to `top` legal tilings that have not failed, the best first. `fix` holds knobs at a value.

    The other arguments are those of `lookup`, whose answer leads the list.
    """
    problem = problem_from(shape, fields)
    fixed = {name: parse_int(name, value) for name, value in (fix or {}).items()}
    if not 1 <= top <= MOST_CANDIDATES:
        raise FieldError("top", f"must be from 1 to {MOST_CANDIDATES:,}, not {top}")
    named = use_kernel(kernel or DEFAULT_FAMILY, database_path(db))
    targets = targets_for(get_soc(soc, max_cores), named, problem, parse_l2(l2))
    with answers.read_database(database_path(db)) as database:
        resolver = answers.Resolver.load(database, targets[0].soc, problem)
    return best_candidates(resolver, targets, top, fixed)


def native(found: Sequence[Answer]) -> str:
    """Write tilings in their kernel's own form: for Triton, a list of `triton.Config`s to paste."""
    parts = []
    for target, run in groupby((answer for answer in found if answer.tiling), lambda answer: answer.target):
        kernel, tilings = target.kernel, [answer.tiling or {} for answer in run]
        text = kernel.native_list(target.problem, target.soc, tilings)
        mark = _COMMENT_MARKS.get(kernel.native(target.problem, target.soc, tilings[0])["language"])
        parts.append(
            f"{mark} {kernel.name}\n{text}" if mark and len(kernels_named(kernel.family)) > 1 else text
        )
    return "\n\n".join(parts)


def predict(
    rows: str | Path | Iterable[Mapping[str, object]],
    *,
    kernel: str | Path | None = None,
    db: str | Path | None = None,
) -> list[Prediction]:
    """Check and predict each row of a measurement CSV, given as its path or as one mapping for each row.

        predict([{"soc": "910b3", "kernel": "triton.matmul", "m": 16, "n": 4096, "k": 4096, "block_n": 128}])

    Knobs that a row leaves out take their stock values. `kernel` is the file of a kernel that the rows name,
    if the database does not have it yet.
    """
    if isinstance(rows, str | Path):
        read = list(open_measurement_csv(Path(rows)))
    else:
        read = [row if isinstance(row, Row) else _row(row, number) for number, row in enumerate(rows, 1)]
    if kernel:
        use_kernel_file(kernel, database_path(db))
    with answers.read_database(database_path(db)) as database:
        checks = check_rows(read, Models.load(database))
    return [
        Prediction(row, check.violations, check.predicted_us, check.low_us, check.high_us)
        for row, check in zip(read, checks, strict=True)
    ]


def _row(values: Mapping[str, object], number: int) -> Row:
    """Make a mapping into a row of a sheet, so that it is read and blamed as a file's row is."""
    cells = {"soc": "", "kernel": ""} | {
        name: "" if cell is None else str(cell) for name, cell in values.items()
    }
    positions = {column_key(name): place for place, name in enumerate(cells)}
    return Row(Sheet(Path(), "rows", list(cells), positions, ",", 0), number, list(cells.values()))

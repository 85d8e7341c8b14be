"""Stored predictions of an older model or fit, and how to make them again."""

from collections.abc import Callable, Iterable
from functools import partial

from db import Answer, Database
from db.answer_rows import Row
from db.answers import problem_of
from search_spaces import KERNELS, Target
from search_spaces.soc import soc_from_key
from tuner.predictions import Models
from tuner.search.history import failures, read_rows
from tuner.search.settle import unfailed_prediction
from tuner.stored import is_current


def outdated(rows: Iterable[Row], models: Models) -> list[Row]:
    rows = list(rows)
    versions = {key: models.for_soc(soc_from_key(key)).version for key in {row.soc for row in rows}}
    return [row for row in rows if not is_current(row, versions[row.soc])]


def renewal(db: Database, models: Models, row: Row) -> Callable[[], Answer] | None:
    """The model's work, which any process can do. None where the kernel no longer takes the problem."""
    target = Target(soc_from_key(row.soc), KERNELS[row.kernel], problem_of(row), row.l2)
    if target.kernel.refusal(target.problem, target.soc):
        return None
    with db.read() as connection:
        failed = failures(read_rows(connection, target), toolchain="")
    return partial(unfailed_prediction, models.for_soc(target.soc), target, failed)

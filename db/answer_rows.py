"""Answers in bulk and unparsed, for those who hold many in memory; and pages of them."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from db.answers import Answer, Source, answers, from_row, known_kernel
from search_spaces import KERNELS, L2, Problem, Soc
from search_spaces.problem import MAX_DIMENSION


class AnswerRow(NamedTuple):
    """About a tenth of an `Answer`'s memory: the SoC and the problem are keys, and the tiling is JSON."""

    soc: str
    problem: str
    kernel: str
    l2: L2
    active_groups: int
    tiling: str | None
    source: Source
    stale: bool
    time_us: float
    stock_us: float | None
    model: str
    toolchain: str = ""
    note: str = ""
    low_us: float | None = None
    high_us: float | None = None

    @classmethod
    def of(cls, answer: Answer) -> "AnswerRow":
        t = answer.target
        key = t.soc.key, t.problem.key, t.kernel.name, t.l2, t.problem.active_groups
        tiling = json.dumps(answer.tiling) if answer.tiling else None
        return cls(*key, tiling, *(getattr(answer, name) for name in cls._fields[6:]))


_ROWS = sa.select(
    *(
        sa.cast(answers.c.tiling, sa.Text) if name == "tiling" else answers.c[name]
        for name in AnswerRow._fields
    )
).execution_options(yield_per=1000)


def _rows(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Iterator[AnswerRow]:
    for row in connection.execute(_ROWS.where(known_kernel(), *conditions)):
        yield AnswerRow._make([sys.intern(value) if type(value) is str else value for value in row])


def since(connection: sa.Connection, seen: int) -> Iterator[AnswerRow]:
    """Give those written after that revision."""
    return _rows(connection, answers.c.revision > seen)


def serving(connection: sa.Connection, soc: Soc) -> Iterator[AnswerRow]:
    """Give those of the SoC, and under a core limit those of the whole chip too."""
    return _rows(connection, answers.c.soc.in_({soc.key, soc.name}))


def around(connection: sa.Connection, soc: Soc, problem: Problem, factor: int) -> Iterator[AnswerRow]:
    """Give the problem's own rows of `serving`, and the measured ones with every side within `factor` of its.

    A kernel with no model gets its measured ones at any distance.
    """
    sides = {axis: getattr(problem, axis) for axis in "mnk"}
    near = sa.and_(
        answers.c.source == "measured",
        answers.c.dtype == problem.dtype,
        sa.or_(
            sa.and_(
                *(
                    answers.c[a].between(side // factor, min(side * factor, MAX_DIMENSION))
                    for a, side in sides.items()
                )
            ),
            answers.c.kernel.in_(
                [name for name, kernel in list(KERNELS.items()) if not kernel.has_model(soc)]
            ),
        ),
    )
    return _rows(
        connection, answers.c.soc.in_({soc.key, soc.name}), (answers.c.problem == problem.key) | near
    )


def page(
    connection: sa.Connection, among: Mapping[str, Sequence[object]], offset: int, limit: int
) -> tuple[list[Answer], int]:
    """In key order, those whose columns have one of the given values; and how many there are in all."""
    wanted = [known_kernel(), *(answers.c[name].in_(values) for name, values in among.items())]
    total = connection.execute(sa.select(sa.func.count()).select_from(answers).where(*wanted)).scalar_one()
    query = sa.select(answers).where(*wanted).order_by(*answers.primary_key).offset(offset).limit(limit)
    return [from_row(row) for row in connection.execute(query)], total

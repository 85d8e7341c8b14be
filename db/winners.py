"""Queries on stored answers, for deciding and for the search."""

import sqlalchemy as sa

from db.answers import Answer, answers, from_row
from search_spaces import SOCS, Soc, Target

_MEASURED = answers.c.source == "measured"


def _on_chip(soc: Soc) -> sa.ColumnElement[bool]:
    """Under any core limit."""
    chip = SOCS[soc.name]
    return answers.c.soc.in_([chip.limited(cores + 1).key for cores in range(chip.cube_cores)])


def siblings(connection: sa.Connection, target: Target) -> list[Answer]:
    """The answers, predicted too, for the target's problem and kernel under any L2 policy and core limit."""
    query = sa.select(answers).filter_by(problem=target.problem.key, kernel=target.kernel.name)
    return [from_row(row) for row in connection.execute(query.where(_on_chip(target.soc)))]


def nearest(connection: sa.Connection, target: Target, count: int) -> list[Answer]:
    """The kernel's measured answers of the same input type, nearest in shape first."""
    p = target.problem
    ratios = [sa.cast(answers.c[axis], sa.Double) / float(getattr(p, axis)) for axis in "mnk"]
    m, n, k = (ratio + 1.0 / ratio for ratio in ratios)
    query = sa.select(answers).filter_by(soc=target.soc.key, kernel=target.kernel.name, dtype=p.dtype)
    query = query.where(_MEASURED).order_by(m * n * k, answers.c.problem != p.key, *answers.primary_key)
    return [from_row(row) for row in connection.execute(query.limit(count))]

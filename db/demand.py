"""What callers of the service asked for that has not been measured."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from db.answers import answers, problem_of
from db.schema import metadata, upsert
from search_spaces import L2, Problem, Soc
from search_spaces.soc import soc_from_key

MAX_ROWS = 10_000

demand = sa.Table(
    "demand",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("soc", "problem", "kernel", "l2")),
    sa.Column("active_groups", sa.Integer, nullable=False),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("time_us", sa.Double, nullable=False),
    sa.Column("asked_at", sa.Double, nullable=False),
)

_KEY = list(demand.primary_key)
_BY_STAKE = ((demand.c.calls * demand.c.time_us).desc(), demand.c.asked_at.desc(), *_KEY)
_MEASURED = sa.exists().where(
    *(answers.c[name] == demand.c[name] for name in ("soc", "problem", "l2")),
    (answers.c.kernel == demand.c.kernel) | answers.c.kernel.startswith(demand.c.kernel + "."),
    # As an expression, or SQLite takes the index on `source` and reads every measured answer for each row.
    answers.c.source + "" == "measured",
    ~answers.c.stale,
)


@dataclass(frozen=True)
class Demand:
    soc: Soc
    kernel: str
    """A kernel or a family, as it was asked for."""
    problem: Problem
    l2: L2
    calls: int
    time_us: float
    """An estimate for one call, never a measurement."""

    @property
    def at_stake_us(self) -> float:
        return self.calls * self.time_us


def add(connection: sa.Connection, batch: Sequence[Demand], max_rows: int = MAX_ROWS) -> None:
    """Adds the calls, then forgets what has been measured, and the least at stake past `max_rows`."""
    if not batch:
        return
    # One order for all writers, or two services could each hold a row that the other waits for.
    rows = sorted(map(_to_row, batch), key=lambda row: [row[column.name] for column in _KEY])
    insert = upsert(connection, demand)
    latest = {name: insert.excluded[name] for name in ("active_groups", "time_us", "asked_at")}
    summed = {"calls": demand.c.calls + insert.excluded.calls}
    connection.execute(insert.on_conflict_do_update(index_elements=_KEY, set_=latest | summed), rows)
    connection.execute(sa.delete(demand).where(_MEASURED))
    surplus = sa.select(*_KEY).order_by(*_BY_STAKE).offset(max_rows).correlate(None)
    connection.execute(sa.delete(demand).where(sa.tuple_(*_KEY).in_(surplus)))


def _to_row(item: Demand) -> dict[str, Any]:
    return vars(item) | {
        "soc": item.soc.key,
        "problem": item.problem.key,
        "active_groups": item.problem.active_groups,
        "asked_at": time.time(),
    }


def most_at_stake(connection: sa.Connection, soc: Soc | None = None, limit: int = 1000) -> list[Demand]:
    """By calls times time, without what has been measured since it was asked for."""
    query = sa.select(demand).where(~_MEASURED).order_by(*_BY_STAKE).limit(limit)
    rows = connection.execute(query if soc is None else query.where(demand.c.soc == soc.key))
    return [
        Demand(soc_from_key(row.soc), row.kernel, problem_of(row), row.l2, row.calls, row.time_us)
        for row in rows
    ]


def totals(connection: sa.Connection) -> tuple[int, int]:
    """Count the problems that `most_at_stake` would give with no limit, and their calls."""
    query = sa.select(sa.func.count(), sa.func.sum(demand.c.calls)).where(~_MEASURED)
    problems, calls = connection.execute(query).one()
    return problems, int(calls or 0)

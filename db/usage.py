"""How much each problem matters: its calls, and its profiled time, in the last workload that held it."""

from dataclasses import dataclass

import sqlalchemy as sa

from db.answers import answers, next_revision
from db.schema import metadata, upsert
from search_spaces import Problem, Soc

usage = sa.Table(
    "usage",
    metadata,
    sa.Column("soc", sa.Text, primary_key=True),
    sa.Column("problem", sa.Text, primary_key=True),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("observed_us", sa.Double),
    sa.Column("op_type", sa.Text, nullable=False),
)


@dataclass(frozen=True)
class Usage:
    calls: int = 1
    observed_us: float | None = None
    """The median time in a profile, of whatever operator ran there."""
    op_type: str = ""


def save(connection: sa.Connection, soc: Soc, problem: Problem, use: Usage) -> None:
    """Replaces what was there, so that tuning a workload twice does not double it."""
    # Whoever follows the answers' revisions then sees the new calls too.
    own = sa.update(answers).filter_by(soc=soc.key, problem=problem.key)
    connection.execute(own.values(revision=next_revision(connection)))
    insert = upsert(connection, usage).values(soc=soc.key, problem=problem.key, **vars(use))
    connection.execute(insert.on_conflict_do_update(index_elements=["soc", "problem"], set_=vars(use)))


def of_soc(connection: sa.Connection, soc: Soc) -> dict[str, Usage]:
    """By problem key."""
    rows = connection.execute(sa.select(usage).filter_by(soc=soc.key))
    return {row.problem: Usage(row.calls, row.observed_us, row.op_type) for row in rows}

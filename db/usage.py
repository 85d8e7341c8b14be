"""How much each problem matters: its calls and its profiled time, over all workloads that hold it."""

from dataclasses import dataclass

import sqlalchemy as sa

from db.schema import metadata
from search_spaces import Soc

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


def of_soc(connection: sa.Connection, soc: Soc) -> dict[str, Usage]:
    """By problem key."""
    rows = connection.execute(sa.select(usage).filter_by(soc=soc.key))
    return {row.problem: Usage(row.calls, row.observed_us, row.op_type) for row in rows}

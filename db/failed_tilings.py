"""The tilings that must not be served, as last decided from the measurements of each problem."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from db import changes
from db.schema import metadata, upsert
from search_spaces import Target, Tiling

failed_tilings = sa.Table(
    "failed_tilings",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("soc", "kernel", "problem")),
    sa.Column("tilings", sa.Text, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
)


class Failures(NamedTuple):
    """The chip's name, the problem's key, and all of its failed tilings as a JSON list."""

    soc: str
    kernel: str
    problem: str
    tilings: str


def save(connection: sa.Connection, target: Target, tilings: Sequence[Tiling | None]) -> None:
    """Replace the problem's list. An emptied one keeps its row, so that followers see the change."""
    key = {"soc": target.soc.name, "kernel": target.kernel.name, "problem": target.problem.key}
    text = json.dumps(tilings)
    if text != (connection.scalar(sa.select(failed_tilings.c.tilings).filter_by(**key)) or "[]"):
        values = {"tilings": text, "revision": changes.next_revision(connection)}
        insert = upsert(connection, failed_tilings).values(**key, **values)
        connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=values))


def read(connection: sa.Connection, after_revision: int = -1, **equal: str) -> Iterator[Failures]:
    """Give the lists, narrowed by columns such as `soc` and `problem`."""
    query = sa.select(*failed_tilings.c[Failures._fields]).filter_by(**equal)
    return map(Failures._make, connection.execute(query.where(failed_tilings.c.revision > after_revision)))

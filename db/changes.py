"""The clock that orders writes of answers, so that a process can follow them in memory."""

import secrets
from typing import NamedTuple

import sqlalchemy as sa

from db.schema import metadata

KEPT_REVISIONS = 20_000
"""A follower that is further behind reads everything again."""

answer_clock = sa.Table(
    "answer_clock",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
)
revisions = sa.Table(
    "revisions",
    metadata,
    sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("nonce", sa.Text, nullable=False),
)


class Position(NamedTuple):
    """A point in the database's history. A restored copy reuses numbers, and the nonce tells them apart."""

    revision: int
    nonce: str


START = Position(-1, "")


def lock(connection: sa.Connection) -> None:
    """Lock out other writers of answers until the commit. Take it before the reads that a write rests on."""
    connection.execute(sa.update(answer_clock).values(revision=answer_clock.c.revision))


def next_revision(connection: sa.Connection) -> int:
    """Give the number for a write. It takes the `lock`, so revisions commit in their own order."""
    tick = sa.update(answer_clock).values(revision=answer_clock.c.revision + 1)
    revision = int(connection.execute(tick.returning(answer_clock.c.revision)).scalar_one())
    connection.execute(sa.insert(revisions).values(revision=revision, nonce=secrets.token_hex(8)))
    if revision % 1000 == 0:
        connection.execute(sa.delete(revisions).where(revisions.c.revision < revision - KEPT_REVISIONS))
    return revision


def start_over(connection: sa.Connection) -> None:
    """Make every follower read everything again: a deleted row leaves no revision for it to see."""
    connection.execute(sa.delete(revisions).where(revisions.c.revision < next_revision(connection)))


def position(connection: sa.Connection) -> Position:
    """Read it before the rows, so that a write in between is seen twice and never missed."""
    latest = connection.execute(sa.select(revisions).order_by(revisions.c.revision.desc()).limit(1)).one()
    return Position(*latest)


def continues(connection: sa.Connection, seen: Position) -> bool:
    """Say whether the rows written after `seen` are all that has changed since."""
    nonce: str | None = connection.scalar(sa.select(revisions.c.nonce).filter_by(revision=seen.revision))
    return nonce == seen.nonce

"""A job is a few problems of one campaign, which a worker takes one at a time."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from db.campaigns import OPEN, problems
from db.workers import alive_ids, now

_IS_OPEN = problems.c.state.in_(OPEN)


def unsent(connection: sa.Connection, campaign: int, limit: int) -> list[sa.Row[Any]]:
    """Give the first problems that have no job."""
    query = sa.select(problems).filter_by(campaign=campaign, job=None).where(_IS_OPEN)
    return list(connection.execute(query.order_by(problems.c.position).limit(limit)))


def assign(connection: sa.Connection, campaign: int, positions: Sequence[int], job: str) -> None:
    update = sa.update(problems).filter_by(campaign=campaign).where(problems.c.position.in_(positions))
    connection.execute(update.values(job=job))


def recall(connection: sa.Connection, campaign: int) -> None:
    """Take the open problems from their jobs. Their attempts still count."""
    update = sa.update(problems).filter_by(campaign=campaign).where(_IS_OPEN)
    connection.execute(update.values(state="queued", job=None, worker=None))


def wanted(connection: sa.Connection) -> set[str]:
    """Give the jobs that still have something to do."""
    query = sa.select(problems.c.job).where(_IS_OPEN, problems.c.job.is_not(None))
    return set(connection.scalars(query.distinct()))


def release(connection: sa.Connection, job: str) -> int:
    """Take the open problems from a job that nobody runs, so that they are sent again. Say how many."""
    update = sa.update(problems).filter_by(job=job).where(_IS_OPEN)
    return connection.execute(update.values(state="queued", job=None)).rowcount


def release_idle(connection: sa.Connection, campaign: int) -> None:
    """Take from their jobs the campaign's open problems that no live worker has in hand."""
    in_hand = (problems.c.state == "running") & problems.c.worker.in_(alive_ids(connection))
    update = sa.update(problems).filter_by(campaign=campaign).where(_IS_OPEN, ~in_hand)
    connection.execute(update.values(state="queued", job=None))


def of_job(connection: sa.Connection, job: str) -> list[sa.Row[Any]]:
    return list(connection.execute(sa.select(problems).filter_by(job=job).order_by(problems.c.position)))


def take(connection: sa.Connection, row: sa.Row[Any], worker: str) -> int | None:
    """Give the number of this attempt, or None where the problem has ended or left its job."""
    is_new = sa.case((problems.c.worker == worker, 0), else_=1)
    update = sa.update(problems).where(*_same(row), _IS_OPEN).returning(problems.c.attempts)
    lost = sa.case((problems.c.worker != worker, problems.c.worker), else_=problems.c.lost_worker)
    attempts = problems.c.attempts + is_new
    taken = update.values(state="running", worker=worker, lost_worker=lost, attempts=attempts)
    attempt: int | None = connection.scalar(taken)
    return attempt


def holds(connection: sa.Connection, row: sa.Row[Any], worker: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(*_held(row, worker)))))


def hand_back(connection: sa.Connection, row: sa.Row[Any], worker: str) -> None:
    """Queue the problem again. A worker that leaves in good order uses up no attempt."""
    update = sa.update(problems).where(*_held(row, worker))
    connection.execute(update.values(state="queued", worker=None, attempts=problems.c.attempts - 1))


def end(connection: sa.Connection, row: sa.Row[Any], worker: str, **result: object) -> bool:
    """Store the result. Give False, with nothing changed, where the worker no longer holds the problem."""
    update = sa.update(problems).where(*_held(row, worker)).values(**result, finished_at=now(connection))
    return bool(connection.execute(update).rowcount)


def _same(row: sa.Row[Any]) -> list[sa.ColumnElement[bool]]:
    return [problems.c[name] == getattr(row, name) for name in ("campaign", "position", "job")]


def _held(row: sa.Row[Any], worker: str) -> list[sa.ColumnElement[bool]]:
    return [*_same(row), problems.c.state == "running", problems.c.worker == worker]

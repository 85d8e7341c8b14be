"""Campaigns, and the state of each of their problems."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from db.schema import metadata
from db.usage import Usage
from db.workers import alive_ids, now
from search_spaces import Problem

OPEN = ("queued", "running")
"""A problem ends `done`, `late` (answered, but cut short by the wall time) or `failed`."""

campaigns = sa.Table(
    "campaigns",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "soc", "kernel", "l2")),
    # `runner` gives the times, and `pool` is the kind of worker that hosts it. Workers settle both.
    *(sa.Column(name, sa.Text) for name in ("asked_runner", "runner", "pool", "recording_name")),
    *(sa.Column(name, sa.Integer, nullable=False) for name in ("budget", "seed")),
    sa.Column("sampler", sa.Text, nullable=False, server_default="tilewright"),
    *(sa.Column(name, sa.Double) for name in ("wall_time_s", "started_at")),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("cancelled", sa.Boolean, nullable=False),
    sa.Column("skipped", sa.JSON, nullable=False),
    sa.Column("recording", sa.LargeBinary),
)
problems = sa.Table(
    "campaign_problems",
    metadata,
    sa.Column("campaign", sa.Integer, sa.ForeignKey("campaigns.id"), primary_key=True, autoincrement=False),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("problem", "op_type")),
    sa.Column("state", sa.Text, nullable=False, default="queued"),
    sa.Column("reason", sa.Text, nullable=False, default=""),
    *(
        sa.Column(name, sa.Integer, nullable=False, default=0)
        for name in ("active_groups", "attempts", "trials")
    ),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("measured", sa.Boolean, nullable=False, default=False),
    sa.Column("job", sa.Text, index=True),
    *(sa.Column(name, sa.Text) for name in ("worker", "lost_worker")),
    *(sa.Column(name, sa.Double) for name in ("observed_us", "finished_at")),
    sa.Index(None, "state", "campaign"),
)
_SETTINGS = sa.select(*(column for column in campaigns.c if column.name not in ("recording", "skipped")))


def add(connection: sa.Connection, entries: Sequence[tuple[Problem, Usage]], **settings: object) -> int:
    """Store a campaign and give its id. The entries are worked on in their order."""
    insert = sa.insert(campaigns).values(**settings, created_at=now(connection), cancelled=False)
    campaign: int = connection.execute(insert.returning(campaigns.c.id)).scalar_one()
    rows = [
        {"position": position, "problem": problem.key, "active_groups": problem.active_groups, **vars(use)}
        for position, (problem, use) in enumerate(entries, 1)
    ]
    connection.execute(sa.insert(problems).values(campaign=campaign), rows)
    return campaign


def get(connection: sa.Connection, campaign: int) -> sa.Row[Any] | None:
    return connection.execute(_SETTINGS.where(campaigns.c.id == campaign)).first()


def lock(connection: sa.Connection, campaign: int) -> sa.Row[Any]:
    """Lock the campaign's row. Whoever changes it and its problems in one transaction does so first."""
    return connection.execute(_SETTINGS.where(campaigns.c.id == campaign).with_for_update()).one()


def newest(connection: sa.Connection, limit: int, offset: int) -> list[sa.Row[Any]]:
    return list(connection.execute(_SETTINGS.order_by(campaigns.c.id.desc()).limit(limit).offset(offset)))


def unfinished(connection: sa.Connection) -> list[sa.Row[Any]]:
    """Give those with open problems, oldest first. `unsent` says whether a problem still lacks a job."""
    is_open = sa.exists().where(problems.c.campaign == campaigns.c.id, problems.c.state.in_(OPEN))
    query = _SETTINGS.add_columns(is_open.where(problems.c.job.is_(None)).label("unsent"))
    return list(connection.execute(query.where(~campaigns.c.cancelled, is_open).order_by(campaigns.c.id)))


def change(connection: sa.Connection, campaign: int, **values: object) -> None:
    connection.execute(sa.update(campaigns).filter_by(id=campaign).values(**values))


def recording(connection: sa.Connection, campaign: int) -> bytes:
    return bytes(connection.execute(sa.select(campaigns.c.recording).filter_by(id=campaign)).scalar_one())


def skipped(connection: sa.Connection, campaign: int) -> list[dict[str, Any]]:
    return list(connection.execute(sa.select(campaigns.c.skipped).filter_by(id=campaign)).scalar_one())


def requeue(connection: sa.Connection, campaign: int, states: Sequence[str]) -> int:
    """Take those problems from their jobs and their workers, and say how many there were."""
    update = sa.update(problems).where(problems.c.campaign == campaign, problems.c.state.in_(states))
    fresh = {"job": None, "worker": None, "attempts": 0, "reason": "", "finished_at": None}
    return connection.execute(update.values(state="queued", **fresh)).rowcount


def in_state(connection: sa.Connection, *states: str, **equal: object) -> list[sa.Row[Any]]:
    query = sa.select(problems).filter_by(**equal).where(problems.c.state.in_(states))
    return list(connection.execute(query.order_by(*problems.primary_key)))


def problem_keys(connection: sa.Connection, campaign: int) -> list[str]:
    query = sa.select(problems.c.problem).filter_by(campaign=campaign).order_by(problems.c.position)
    return list(connection.scalars(query))


def that_lost_a_worker(connection: sa.Connection, campaign: int) -> list[sa.Row[Any]]:
    """Give the problems that a worker was lost on, or that a worker which is gone still holds."""
    orphaned = problems.c.state.in_(OPEN) & problems.c.worker.is_not(None)
    orphaned &= problems.c.worker.not_in(alive_ids(connection))
    query = sa.select(problems, orphaned.label("orphaned")).where(problems.c.campaign == campaign)
    query = query.where(orphaned | problems.c.lost_worker.is_not(None))
    return list(connection.execute(query.order_by(problems.c.position)))


def taken_up(connection: sa.Connection, soc: str, l2: str) -> list[sa.Row[Any]]:
    """Give the problems that campaigns will still tune or have left to the model, with their campaigns."""
    waits = problems.c.state.in_(OPEN) & ~campaigns.c.cancelled
    predicted = (problems.c.state == "done") & (campaigns.c.runner == "model")
    query = sa.select(*problems.c["campaign", "problem", "state"], *campaigns.c["kernel", "asked_runner"])
    query = query.join_from(problems, campaigns).where(campaigns.c.soc == soc, campaigns.c.l2 == l2)
    return list(connection.execute(query.where(waits | predicted).order_by(problems.c.campaign)))


def progress(connection: sa.Connection, ids: Sequence[int]) -> dict[int, sa.Row[Any]]:
    """Count the problems by campaign. `recent` are those that ended since it last started."""
    count, state = sa.func.count().filter, problems.c.state
    query = sa.select(
        problems.c.campaign,
        sa.func.count().label("total"),
        count(state.in_(("done", "late"))).label("done"),
        count(state == "failed").label("failed"),
        count(state == "late").label("out_of_time"),
        count(problems.c.measured, state.in_(("done", "late"))).label("measured"),
        count(problems.c.finished_at >= campaigns.c.started_at).label("recent"),
        sa.func.sum(problems.c.trials).label("trials"),
        sa.func.max(problems.c.finished_at).label("finished_at"),
    )
    query = query.join(campaigns).where(problems.c.campaign.in_(ids)).group_by(problems.c.campaign)
    return {row.campaign: row for row in connection.execute(query)}

"""How campaigns and workers stand. Times are seconds since the epoch."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import Connection, Row

from db import Database, campaigns
from db import workers as heartbeats
from search_spaces import FieldError, Problem
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.soc import soc_from_key
from search_spaces.wording import problem_text
from tuner.campaigns.pools import hosts_of, worker_command

_LARGEST_ID = 2**31 - 1
_LISTED_FOR_S = 24 * 3600
_GONE_LISTED = 20


class UnknownCampaign(FieldError):
    """No campaign has that id."""


@dataclass(frozen=True)
class Untuned:
    problem: str
    reason: str


@dataclass(frozen=True)
class CampaignStatus:
    id: int
    state: Literal["queued", "running", "finished", "cancelled"]
    done: int
    failed: int
    total: int
    measured: int
    """Of those done, the ones whose answer is a measurement. The rest are predictions."""
    out_of_time: int
    """Of those done, the ones that the wall time cut short."""
    trials: int
    time_left_s: float | None
    workers: int
    """The live workers that can serve it."""
    name: str
    soc: str
    max_cores: int | None
    kernel: str
    l2: str
    runner: str | None
    """None until a worker takes up a campaign that named no runner."""
    budget: int
    seed: int
    wall_time_s: float | None
    created_at: float
    started_at: float | None
    finished_at: float | None
    failures: tuple[Untuned, ...]
    worker_command: str
    """Starts a worker that can serve it."""


@dataclass(frozen=True)
class LostWorker:
    """A worker that died or fell silent with a problem in hand."""

    id: str
    problem: str
    taken_over: bool
    """Whether another worker has taken the problem since."""


@dataclass(frozen=True)
class WorkerStatus:
    id: str
    state: Literal["idle", "busy", "lost", "stopped"]
    host: str
    soc: str | None
    """None serves any."""
    runner: str
    device: int | None
    toolchain: str
    kernels: list[str]
    """The users' kernels that it can measure."""
    heartbeat_at: float
    silent_s: float
    campaign: int | None
    problem: str | None


def status(db: Database, campaign: int) -> CampaignStatus:
    with db.read() as connection:
        return _statuses(connection, [find(connection, campaign)])[0]


def list_campaigns(db: Database, limit: int = 50, offset: int = 0) -> list[CampaignStatus]:
    """Give a page of the campaigns, newest first."""
    with db.read() as connection:
        return _statuses(connection, campaigns.newest(connection, limit, offset))


def skipped(db: Database, campaign: int) -> list[Untuned]:
    """Give the workload's matmuls that no kernel takes. They are no part of the campaign's total."""
    with db.read() as connection:
        return [Untuned(**item) for item in campaigns.skipped(connection, find(connection, campaign).id)]


def unmeasured(db: Database, campaign: int) -> list[Untuned]:
    """Give the problems that a measuring campaign could answer only with a prediction."""
    with db.read() as connection:
        if find(connection, campaign).runner == "model":
            return []
        rows = campaigns.in_state(connection, "done", "late", campaign=campaign, measured=False)
    return [Untuned(_text(row), row.reason or "no measurement succeeded") for row in rows]


def problem_keys(db: Database, campaign: int) -> list[str]:
    """Give the keys of the campaign's problems, the most time at stake first."""
    with db.read() as connection:
        return campaigns.problem_keys(connection, find(connection, campaign).id)


def lost_workers(db: Database, campaign: int) -> list[LostWorker]:
    """Give the last worker that was lost on each of the campaign's problems."""
    with db.read() as connection:
        rows = campaigns.that_lost_a_worker(connection, find(connection, campaign).id)
    return [
        LostWorker(row.worker if row.orphaned else row.lost_worker, _text(row), not row.orphaned)
        for row in rows
    ]


def workers(db: Database) -> list[WorkerStatus]:
    """Give the live workers, then the latest of those that went in the last day."""
    with db.read() as connection:
        now = heartbeats.now(connection)
        rows = heartbeats.heard_since(connection, now - _LISTED_FOR_S)
        held = {row.worker: row for row in campaigns.in_state(connection, "running")}
    found = [_worker(row, held.get(row.id), now) for row in rows]
    gone = [worker for worker in found if worker.state in ("lost", "stopped")]
    latest = sorted(gone, key=lambda worker: worker.silent_s)[:_GONE_LISTED]
    return [worker for worker in found if worker.state in ("idle", "busy")] + latest


def find(connection: Connection, campaign: int) -> Row[Any]:
    row = campaigns.get(connection, campaign) if 0 < campaign <= _LARGEST_ID else None
    if row is None:
        raise UnknownCampaign("id", f"there is no campaign {campaign}")
    return row


def _statuses(connection: Connection, rows: list[Row[Any]]) -> list[CampaignStatus]:
    counts = campaigns.progress(connection, [row.id for row in rows])
    alive, now = heartbeats.alive(connection), heartbeats.now(connection)
    return [_status(connection, row, counts[row.id], len(hosts_of(row, alive)), now) for row in rows]


def _status(connection: Connection, row: Row[Any], count: Row[Any], hosts: int, now: float) -> CampaignStatus:
    soc = soc_from_key(row.soc)
    failed = campaigns.in_state(connection, "failed", campaign=row.id) if count.failed else []
    settings = ("id", "name", "l2", "budget", "seed", "wall_time_s", "created_at", "started_at")
    counted = ("done", "failed", "total", "measured", "out_of_time", "trials")
    queued = CampaignStatus(
        state="queued",
        time_left_s=None,
        finished_at=None,
        workers=hosts,
        worker_command=worker_command(row),
        kernel=row.kernel or DEFAULT_FAMILY,
        soc=soc.name,
        max_cores=None if soc.key == soc.name else soc.cube_cores,
        runner=row.runner or row.asked_runner,
        failures=tuple(Untuned(_text(problem), problem.reason) for problem in failed),
        **{name: getattr(row, name) for name in settings},
        **{name: getattr(count, name) for name in counted},
    )
    left = count.total - count.done - count.failed
    if row.cancelled:
        return replace(queued, state="cancelled")
    if not left:
        return replace(queued, state="finished", time_left_s=0.0, finished_at=count.finished_at)
    if row.started_at is None:
        return queued
    # The wall time ends only the measuring. The model answers every problem, however long that takes.
    wall_time_s = None if row.runner == "model" else row.wall_time_s
    estimate = time_left_s(now - row.started_at, count.recent, left, wall_time_s) if hosts else None
    return replace(queued, state="running", time_left_s=estimate)


def time_left_s(elapsed_s: float, ended: int, left: int, wall_time_s: float | None) -> float | None:
    """Estimate at the pace so far, within the wall time.

    It is unknown until a problem has ended, and again past the wall time, when the model answers the rest.
    """
    until_wall_s = math.inf if wall_time_s is None else wall_time_s - elapsed_s
    if not ended or until_wall_s <= 0:
        return None
    return round(min(elapsed_s / ended * left, until_wall_s), 1)


def _worker(row: Row[Any], held: Row[Any] | None, now: float) -> WorkerStatus:
    working: Literal["idle", "busy"] = "idle" if held is None else "busy"
    return WorkerStatus(
        state="stopped" if row.stopped else "lost" if row.lost_at <= now else working,
        silent_s=max(0.0, round(now - row.heartbeat_at, 1)),
        campaign=None if held is None else held.campaign,
        problem=None if held is None else _text(held),
        **{name: getattr(row, name) for name in (*heartbeats.Member.__dataclass_fields__, "heartbeat_at")},
    )


def _text(row: Row[Any]) -> str:
    return problem_text(Problem.from_key(row.problem))

"""Turns a campaign's problems into jobs. A worker does it, since only a runner knows what it can measure."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Row

from db import Database, campaigns, jobs, workers
from db.workers import Member
from search_spaces import InputError
from search_spaces.soc import soc_from_key
from tuner.campaigns.pools import hosts_of, pool_of
from tuner.campaigns.queues import Queues, queue_name
from tuner.campaigns.runners import Runners, needs_device, targets_of

BATCH = 16
"""Problems in one job, where they need only the model. A problem that is measured has a job to itself."""
_AT_ONCE = 128
"""Problems of a campaign that are sent in one transaction, which has to be short."""


def dispatch(db: Database, me: Member, runners: Runners, queues: Queues) -> None:
    """Take up the campaigns that fall to this worker's pools, and send some more of their problems."""
    with db.read() as connection:
        found = campaigns.unfinished(connection)
        alive = workers.alive(connection) if found else []
    for campaign in found:
        if (campaign.unsent or campaign.pool != pool_of(campaign, alive)) and me in hosts_of(campaign, alive):
            adopted = _adopt(db, campaign.id, me)
            if adopted.pool in me.pools:
                _send(db, adopted, runners, queues)


def _adopt(db: Database, campaign_id: int, me: Member) -> Row[Any]:
    """Move a campaign to its pool. Its runner is settled once, so the model never finishes a device's."""
    with db.write() as connection:
        campaign, alive = campaigns.lock(connection, campaign_id), workers.alive(connection)
        pool = pool_of(campaign, alive)
        if campaign.pool != pool and me in hosts_of(campaign, alive):
            runner = campaign.runner or campaign.asked_runner or pool
            campaigns.change(connection, campaign_id, pool=pool, runner=runner)
            jobs.recall(connection, campaign_id)
        return campaigns.lock(connection, campaign_id)


def _send(db: Database, campaign: Row[Any], runners: Runners, queues: Queues) -> None:
    queue = queue_name(soc_from_key(campaign.soc).name, campaign.pool)
    queues.open(queue)
    with db.read() as connection:
        problems = jobs.unsent(connection, campaign.id, _AT_ONCE)
    groups = list(_groups(campaign, problems, runners))
    with db.write() as connection:
        now = campaigns.lock(connection, campaign.id)
        unchanged = jobs.unsent(connection, campaign.id, _AT_ONCE) == problems
        if unchanged and now.pool == campaign.pool and not now.cancelled:
            for positions in groups:
                jobs.assign(connection, campaign.id, positions, queues.send(connection, queue, positions[0]))


def _groups(campaign: Row[Any], problems: Sequence[Row[Any]], runners: Runners) -> Iterator[list[int]]:
    alone = set()
    for problem in problems:
        with suppress(InputError):  # Its job meets the same error, and records it.
            if needs_device(runners.runner_for(campaign), targets_of(campaign, problem)):
                alone.add(problem.position)
    yield from ([position] for position in sorted(alone))
    rest = [problem.position for problem in problems if problem.position not in alone]
    yield from (rest[start : start + BATCH] for start in range(0, len(rest), BATCH))

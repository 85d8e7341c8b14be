"""Which workers serve a campaign. A pool is the workers that have one kind of runner, for one SoC."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row

from db.workers import Member
from search_spaces.soc import soc_from_key
from tuner.runners.choice import RUNNERS


def hosts_of(campaign: Row[Any], alive: Sequence[Member]) -> list[Member]:
    """The pool that has the campaign while any of it lives, or else the fittest one that does live."""
    chip = soc_from_key(campaign.soc).name
    for pool in (campaign.pool, *_fit_pools(campaign)):
        if hosts := [member for member in alive if member.runner == pool and member.soc in (chip, None)]:
            return hosts
    return []


def _fit_pools(campaign: Row[Any]) -> Sequence[str]:
    runner = campaign.runner or campaign.asked_runner
    if runner is None:
        return RUNNERS
    # Any worker can run the model or a recording that came with the campaign, but devices are asked last.
    if runner == "model":
        return ("model", "replay", "npu")
    return (runner,) if campaign.recording_name is None else ("replay", "model", "npu")

"""Which workers serve a campaign.

A pool is the workers of one SoC that have one kind of runner, or that were given one user's kernel file.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row

from db.workers import Member
from search_spaces.soc import soc_from_key
from tuner.runners.choice import RUNNERS


def pool_of(campaign: Row[Any], alive: Sequence[Member]) -> str | None:
    """Name the pool that has the campaign while any of it lives, or else the fittest one that does live."""
    pools = (campaign.pool, *_fit_pools(campaign))
    return next((pool for pool in pools if members(pool, campaign.soc, alive)), None)


def hosts_of(campaign: Row[Any], alive: Sequence[Member]) -> list[Member]:
    """Give the live workers that serve the campaign."""
    return members(pool_of(campaign, alive), campaign.soc, alive)


def members(pool: str | None, soc_key: str, alive: Sequence[Member]) -> list[Member]:
    chip = soc_from_key(soc_key).name
    return [member for member in alive if pool in member.pools and member.soc in (chip, None)]


def worker_command(campaign: Row[Any]) -> str:
    """Give a command line that starts a worker for the campaign. FILE stands for a file of the user's."""
    runner = campaign.runner or campaign.asked_runner
    command = f"tilewright worker --soc {soc_from_key(campaign.soc).name}"
    if runner is None:
        return command
    if runner not in RUNNERS:
        return f"{command} --kernel FILE.toml"
    if runner == "replay":
        return f"{command} --runner model" if campaign.recording_name else f"{command} --replay FILE.csv"
    return f"{command} --runner {runner}"


def _fit_pools(campaign: Row[Any]) -> Sequence[str]:
    runner = campaign.runner or campaign.asked_runner
    if runner is None:
        return RUNNERS
    # Any worker can run the model or a recording that came with the campaign, but devices are asked last.
    if runner == "model":
        return ("model", "replay", "npu")
    return (runner,) if campaign.recording_name is None else ("replay", "model", "npu")

"""Starting, cancelling and resuming. These only write rows: workers find them, and make the jobs."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from db import Database, campaigns, demand, usage
from db.workloads import WorkloadName
from search_spaces import L2, FieldError, InputError, Soc
from search_spaces.registry import DEFAULT_FAMILY
from tuner.campaigns.progress import CampaignStatus, find, status
from tuner.runners.choice import parse_runner
from tuner.workloads import MAX_UPLOAD_BYTES, Entry, Workload, plan
from tuner.workloads.naming import store_workload

MAX_PROBLEMS = 20_000
MAX_BUDGET = 100_000
MAX_SEED = 2**31 - 1
MAX_WALL_TIME_S = 365 * 24 * 3600
MAX_NAME = 200


@dataclass(frozen=True)
class CampaignOptions:
    runner: str | None = None
    """None takes the best that the SoC's workers have: `npu`, then `replay`, then `model`."""
    budget: int = 32
    """Measurements for each problem."""
    seed: int = 0
    wall_time_s: float | None = None
    """For the whole campaign, from when its first problem starts."""
    name: str = ""
    replay: Path | None = None
    """A measurement CSV on this host. Its content goes to the workers through the database."""

    def __post_init__(self) -> None:
        if runner := self.runner or (self.replay and "replay"):
            object.__setattr__(self, "runner", parse_runner(runner))
        if self.replay is not None and self.runner != "replay":
            raise FieldError("replay", "only the replay runner takes a measurement CSV")
        for name, least, most in (("budget", 1, MAX_BUDGET), ("seed", 0, MAX_SEED)):
            if not least <= getattr(self, name) <= most:
                raise FieldError(name, f"must be from {least} to {most:,}")
        if self.wall_time_s is not None and not 0 < self.wall_time_s <= MAX_WALL_TIME_S:
            raise FieldError("wall_time_s", "must be over zero and at most a year")
        if len(self.name) > MAX_NAME or not self.name.isprintable():
            raise FieldError("name", f"must be at most {MAX_NAME} printable characters")


_DEFAULTS = CampaignOptions()


def start(
    db: Database,
    workload: Workload,
    soc: Soc,
    kernel: str = DEFAULT_FAMILY,
    l2: L2 = "cold",
    options: CampaignOptions = _DEFAULTS,
    stored_as: WorkloadName | None = None,
) -> int:
    """Queue the workload's problems, the most time at stake first, and give the campaign's id.

    Without `stored_as`, their calls order the campaign and belong to no workload.
    """
    if (size := len(workload.entries)) > MAX_PROBLEMS:
        raise FieldError("problems", f"a campaign takes at most {MAX_PROBLEMS:,}, not {size:,}")
    planned = plan(workload, soc, kernel, l2)
    skipped = [{"problem": item.name, "reason": item.reason} for item in planned.skipped]
    if not planned.jobs:
        first = "; {problem}: {reason}".format_map(skipped[0]) if skipped else ""
        raise FieldError("problems", f"there is nothing to tune{first}")
    entries = sorted((job.entry for job in planned.jobs), key=lambda entry: -_at_stake_us(entry, soc))
    recording = options.replay and _recording(options.replay)
    with db.write() as connection:
        if stored_as:
            store_workload(connection, soc, stored_as, workload)
        return campaigns.add(
            connection,
            [(entry.problem, entry.usage) for entry in entries],
            soc=soc.key,
            kernel=kernel.strip().lower(),
            l2=l2,
            skipped=skipped,
            asked_runner=options.runner or None,
            recording=recording,
            recording_name=options.replay and options.replay.name,
            **{name: getattr(options, name) for name in ("name", "budget", "seed", "wall_time_s")},
        )


def start_from_demand(
    db: Database, soc: Soc | None = None, options: CampaignOptions = _DEFAULTS
) -> list[int]:
    """A campaign for each SoC, kernel and L2 policy that lookups asked for and that is not measured yet."""
    groups: dict[tuple[Soc, str, L2], list[Entry]] = defaultdict(list)
    with db.read() as connection:
        wanted = demand.most_at_stake(connection, soc, MAX_PROBLEMS)
        known = {chip: usage.of_soc(connection, chip) for chip in {item.soc for item in wanted}}
    for item in wanted:
        use = known[item.soc].get(item.problem.key, usage.Usage())
        entry = Entry(item.problem, replace(use, calls=max(use.calls, item.calls)))
        groups[item.soc, item.kernel, item.l2].append(entry)
    if not groups:
        raise FieldError("from_demand", "no lookup has asked for a problem that is not measured yet")
    named = replace(options, name=options.name or "demand")
    return [start(db, Workload(tuple(entries)), *key, named) for key, entries in groups.items()]


def cancel(db: Database, campaign: int) -> CampaignStatus:
    """Workers stop after the measurement in hand. All results are kept, and a finished campaign stays so."""
    with db.write() as connection:
        campaigns.lock(connection, find(connection, campaign).id)
        if campaigns.requeue(connection, campaign, campaigns.OPEN):
            campaigns.change(connection, campaign, cancelled=True)
    return status(db, campaign)


def resume(db: Database, campaign: int) -> CampaignStatus:
    """Queue again what was cancelled, failed or ran out of time, with the whole wall time anew."""
    with db.write() as connection:
        row = campaigns.lock(connection, find(connection, campaign).id)
        if campaigns.requeue(connection, campaign, ("failed", "late")) or row.cancelled:
            campaigns.change(connection, campaign, cancelled=False, started_at=None)
    return status(db, campaign)


def _at_stake_us(entry: Entry, soc: Soc) -> float:
    """The roofline stands in for a profiled time, since the model would keep `start` waiting."""
    roofline_us = soc.floor_us(entry.problem)
    return entry.usage.calls * (entry.usage.observed_us or roofline_us)


def _recording(path: Path) -> bytes:
    from tuner.runners.replay import ReplayRunner

    if path.stat().st_size > MAX_UPLOAD_BYTES:
        raise InputError(
            f"{path}: a campaign carries at most {MAX_UPLOAD_BYTES >> 20} MiB of recorded timings"
        )
    ReplayRunner(path).close()  # A broken file is refused here, and not on a worker during the night.
    return path.read_bytes()

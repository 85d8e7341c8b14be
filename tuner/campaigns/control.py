"""Starting, cancelling and resuming. These only write rows: workers find them, and make the jobs."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from db import Database, campaigns, changes, demand, jobs, usage, workers
from db.workloads import MAX_NAME, WorkloadName, is_printable
from search_spaces import L2, FieldError, InputError, Soc
from search_spaces.kernels.user import kernel_with_commands
from search_spaces.registry import DEFAULT_FAMILY
from tuner.campaigns.pools import members
from tuner.campaigns.progress import CampaignStatus, find, status
from tuner.runners.choice import parse_runner
from tuner.search.budget import OUR_SAMPLER, parse_sampler
from tuner.workloads import MAX_UPLOAD_BYTES, Entry, Plan, Workload, plan
from tuner.workloads.naming import store_workload

MAX_PROBLEMS = 20_000
MAX_BUDGET = 100_000
MAX_SEED = 2**31 - 1
MAX_WALL_TIME_S = 365 * 24 * 3600
_Scope = tuple[Soc, str, L2]
"""What a campaign's problems share: the SoC, the kernel or family, and the L2 policy."""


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
    sampler: str = OUR_SAMPLER
    """A package that it needs has to be on the workers' hosts."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "sampler", parse_sampler(self.sampler))
        if runner := self.runner or (self.replay and "replay"):
            object.__setattr__(self, "runner", parse_runner(runner))
        if self.replay is not None and self.runner != "replay":
            raise FieldError("replay", "only the replay runner takes a measurement CSV")
        for name, least, most in (("budget", 1, MAX_BUDGET), ("seed", 0, MAX_SEED)):
            if not least <= getattr(self, name) <= most:
                raise FieldError(name, f"must be from {least} to {most:,}")
        if self.wall_time_s is not None and not 0 < self.wall_time_s <= MAX_WALL_TIME_S:
            raise FieldError("wall_time_s", "must be over zero and at most a year")
        if len(self.name) > MAX_NAME or not is_printable(self.name):
            raise FieldError("name", f"must be at most {MAX_NAME} printable characters")


_DEFAULTS = CampaignOptions()


def start(
    db: Database,
    workload: Workload,
    soc: Soc,
    kernel: str | None = None,
    l2: L2 = "cold",
    options: CampaignOptions = _DEFAULTS,
    stored_as: WorkloadName | None = None,
) -> int:
    """Queue the workload's problems, the most time at stake first, and give the campaign's id.

    With no `kernel`, a problem that CATLASS refuses goes to another family.
    Without `stored_as`, their calls order the campaign and belong to no workload.
    """
    if (size := len(workload.entries)) > MAX_PROBLEMS:
        raise FieldError("problems", f"a campaign takes at most {MAX_PROBLEMS:,}, not {size:,}")
    planned = plan(workload, soc, kernel, l2)
    recording = _recording(options.replay)
    with db.write() as connection:
        if stored_as:
            store_workload(connection, soc, stored_as, workload)
        return _add(connection, planned, (soc, kernel or "", l2), options, recording)


def start_from_demand(
    db: Database, soc: Soc | None = None, options: CampaignOptions = _DEFAULTS
) -> list[int]:
    """Tune what lookups asked for and is not measured yet, and give the ids of the campaigns that do so.

    Each SoC, kernel and L2 policy gets a campaign. A problem that an earlier campaign has in hand stays
    with that one, so asking twice gives the same ids and starts nothing.
    """
    named, recording = replace(options, name=options.name or "demand"), _recording(options.replay)
    ids = []
    with db.write() as connection:
        changes.lock(connection)  # Of two requests at once, the second has to see the first's campaigns.
        for scope, entries in _demanded(connection, soc).items():
            taken = _taken_up(connection, scope, options)
            ids += [taken[entry.problem.key] for entry in entries if entry.problem.key in taken]
            if rest := tuple(entry for entry in entries if entry.problem.key not in taken):
                ids.append(_add(connection, plan(Workload(rest), *scope), scope, named, recording))
    if not ids:
        raise FieldError("from_demand", "no lookup has asked for a problem that is not measured yet")
    return sorted(set(ids))


def _add(
    connection: Connection, planned: Plan, scope: _Scope, options: CampaignOptions, recording: bytes | None
) -> int:
    soc, kernel, l2 = scope
    skipped = [{"problem": item.name, "reason": item.reason} for item in planned.skipped]
    if not planned.jobs:
        first = "; {problem}: {reason}".format_map(skipped[0]) if skipped else ""
        raise FieldError("problems", f"there is nothing to tune{first}")
    entries = sorted((job.entry for job in planned.jobs), key=lambda entry: -_at_stake_us(entry, soc))
    return campaigns.add(
        connection,
        [(entry.problem, entry.usage) for entry in entries],
        soc=soc.key,
        kernel=kernel.strip().lower(),
        l2=l2,
        skipped=skipped,
        asked_runner=_asked_runner(kernel, options),
        recording=recording,
        recording_name=options.replay and options.replay.name,
        **{name: getattr(options, name) for name in ("name", "budget", "seed", "sampler", "wall_time_s")},
    )


def _asked_runner(kernel: str, options: CampaignOptions) -> str | None:
    """Name the runner. A kernel with commands of its own waits for a worker that was given its file."""
    return options.runner or kernel_with_commands(kernel)


def _demanded(connection: Connection, soc: Soc | None) -> dict[_Scope, list[Entry]]:
    wanted = demand.most_at_stake(connection, soc, MAX_PROBLEMS)
    known = {chip: usage.of_soc(connection, chip) for chip in {item.soc for item in wanted}}
    groups: dict[_Scope, list[Entry]] = defaultdict(list)
    for item in wanted:
        use = known[item.soc].get(item.problem.key, usage.Usage())
        entry = Entry(item.problem, replace(use, calls=max(use.calls, item.calls)))
        groups[item.soc, item.kernel, item.l2].append(entry)
    return groups


def _taken_up(connection: Connection, scope: _Scope, options: CampaignOptions) -> dict[str, int]:
    """Give, by problem key, the campaign that already does what a new one with these options would do."""
    soc, kernel, l2 = scope
    asked, alive = _asked_runner(kernel, options), workers.alive(connection)
    can_measure = any(members(pool, soc.key, alive) for pool in ("npu", "replay"))
    # A prediction leaves the demand standing, and the model would only make the same one again.
    only_predicts = asked == "model" or (asked is None and not can_measure)
    return {
        row.problem: row.campaign
        for row in campaigns.taken_up(connection, soc.key, l2)
        if (row.kernel or DEFAULT_FAMILY) == kernel
        and (only_predicts if row.state == "done" else asked in (None, row.asked_runner))
    }


def cancel(db: Database, campaign: int) -> CampaignStatus:
    """Stop after the measurements in hand. All results are kept, and a finished campaign stays so."""
    with db.write() as connection:
        campaigns.lock(connection, find(connection, campaign).id)
        if campaigns.requeue(connection, campaign, campaigns.OPEN):
            campaigns.change(connection, campaign, cancelled=True)
    return status(db, campaign)


def resume(db: Database, campaign: int) -> CampaignStatus:
    """Queue again what was cancelled, failed or ran out of time, with the whole wall time anew.

    Any other open problem that no live worker has in hand is sent again too.
    """
    with db.write() as connection:
        row = campaigns.lock(connection, find(connection, campaign).id)
        jobs.release_idle(connection, campaign)
        if campaigns.requeue(connection, campaign, ("failed", "late")) or row.cancelled:
            campaigns.change(connection, campaign, cancelled=False, started_at=None)
    return status(db, campaign)


def _at_stake_us(entry: Entry, soc: Soc) -> float:
    """Weigh a problem. The roofline stands in for a profiled time, as the model would slow `start`."""
    roofline_us = soc.floor_us(entry.problem)
    return entry.usage.calls * (entry.usage.observed_us or roofline_us)


def _recording(path: Path | None) -> bytes | None:
    if path is None:
        return None
    from tuner.runners.replay import ReplayRunner

    if path.stat().st_size > MAX_UPLOAD_BYTES:
        raise InputError(
            f"{path}: a campaign carries at most {MAX_UPLOAD_BYTES >> 20} MiB of recorded timings"
        )
    ReplayRunner(path).close()  # A broken file is refused here, and not on a worker during the night.
    return path.read_bytes()

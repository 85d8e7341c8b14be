"""`tilewright campaign`."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from db.workloads import is_printable
from search_spaces import FieldError, InputError
from search_spaces.values import parse_positive, shown
from tilewright.cli import campaign_tables as tables
from tilewright.cli.options import DEFAULT_DB, Db, Json, Sampler, Seed, TargetFlags, Trials, grouped
from tilewright.cli.output import console, emit, note
from tilewright.cli.problem_options import WorkloadFlags
from tuner import campaigns
from tuner.answers import open_database, read_database
from tuner.campaigns import CampaignOptions, CampaignStatus
from tuner.workloads import coverage_text, plan
from tuner.workloads.naming import name_of_sources

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_REFRESH_S = 1
_LABEL_LENGTH = 60
Id = Annotated[int, typer.Argument(metavar="ID", help="As `campaign start` printed it.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Hand a workload to workers.", no_args_is_help=True, rich_markup_mode=None)
    for command in (start, status, cancel, resume):
        group.command()(command)
    app.add_typer(group, name="campaign")


@dataclass(frozen=True)
class CampaignTarget(TargetFlags):
    soc: Annotated[str, typer.Option(help="The chip, such as Ascend910B3. Optional with --from-demand.")] = ""


@grouped
def start(
    target: CampaignTarget,
    fields: WorkloadFlags,
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="WORKLOAD", help="As for `tune`.", show_default=False)
    ] = None,
    from_demand: Annotated[
        bool, typer.Option("--from-demand", help="Tune what lookups asked for, in place of a workload.")
    ] = False,
    runner: Annotated[
        str | None, typer.Option(help="model, replay or npu. Default: the best that the SoC's workers have.")
    ] = None,
    replay: Annotated[Path | None, typer.Option(help="A measurement CSV for the workers to replay.")] = None,
    budget: Trials = CampaignOptions.budget,
    wall_time: Annotated[
        str | None, typer.Option(help="When measuring ends, from the first problem's start: 90s, 30m, 8h.")
    ] = None,
    seed: Seed = 0,
    sampler: Sampler = CampaignOptions.sampler,
    name: Annotated[
        str, typer.Option(help="Names the campaign and its workload. Default: the file's name.")
    ] = "",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Queue a workload for the workers, and return at once."""
    if bool(sources) == from_demand:
        raise InputError("give either a workload or --from-demand")
    if from_demand and (target != CampaignTarget(target.soc, max_cores=target.max_cores) or fields.given()):
        raise InputError("--from-demand takes the problems, kernels and L2 policies from the lookups")
    if not target.soc and (sources or target.max_cores):
        raise FieldError("soc", "is required")
    wall_time_s = None if wall_time is None else _seconds(wall_time)
    options = CampaignOptions(
        runner, budget, seed, wall_time_s, name or _label(sources or []), replay, sampler
    )
    soc, policy = target.chip if target.soc else None, target.policy
    workload = fields.read(sources) if sources else None
    stored_as = name_of_sources(sources or [], name)
    with open_database(db) as database:
        if workload is None or soc is None:
            ids = campaigns.start_from_demand(database, soc, options)
        else:
            ids = [campaigns.start(database, workload, soc, target.kernel, policy, options, stored_as)]
            planned = plan(workload, soc, target.kernel, policy)
            for line in planned.notes:
                note(f"Note: {line}.")
            if planned.skipped:
                note(coverage_text(planned, soc))
            for assumption in dict.fromkeys(text for entry in workload.entries for text in entry.assumed):
                note(f"assumed: {assumption}")
        for campaign in ids:
            for item in campaigns.skipped(database, campaign):
                note(f"skipped {item.problem}: {item.reason}")
            _report(campaigns.status(database, campaign), as_json)


def status(
    campaign: Annotated[int | None, typer.Argument(metavar="ID", help="Default: all, newest first.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many campaigns to list.")] = 50,
    watch: Annotated[bool, typer.Option("--watch", help="Follow them until all have ended.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show progress, time left, failures and workers."""
    with read_database(db) as database:

        def read() -> list[CampaignStatus]:
            if campaign is None:
                return campaigns.list_campaigns(database, limit)
            return [campaigns.status(database, campaign)]

        found = read()
        if watch:
            with tables.live_progress() as show:
                while any(item.state in ("queued", "running") for item in found):
                    show(found)
                    time.sleep(_REFRESH_S)
                    found = read()
        if as_json:
            for item in found:
                emit(asdict(item))
            return
        tables.print_status(found, campaigns.workers(database))
        if campaign is not None:
            for title, listed in (("skipped", campaigns.skipped), ("predicted only", campaigns.unmeasured)):
                for untuned in listed(database, campaign):
                    console().print(f"{title} {untuned.problem}: {untuned.reason}")
            for lost in campaigns.lost_workers(database, campaign):
                fate = "another worker took it over" if lost.taken_over else "it waits for another worker"
                console().print(f"lost worker {lost.id} on {lost.problem}: {fate}")


def cancel(campaign: Id, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Stop a campaign after the measurements in hand. Its results are kept."""
    with read_database(db) as database:
        _report(campaigns.cancel(database, campaign), as_json)


def resume(campaign: Id, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Go on with the problems that were cancelled, failed or ran out of time."""
    with read_database(db) as database:
        _report(campaigns.resume(database, campaign), as_json)


def _report(item: CampaignStatus, as_json: bool) -> None:
    if waiting := tables.waiting_text(item):
        note(waiting)
    if as_json:
        emit(asdict(item))
    else:
        print(f"Campaign {item.id} is {item.state}: {item.done} of {item.total} done on {item.soc}.")


def _label(sources: list[str]) -> str:
    names = ", ".join(Path(source).name for source in sources)
    return "".join(filter(is_printable, names))[:_LABEL_LENGTH]


def _seconds(text: str) -> float:
    try:
        return parse_positive("", text[:-1]) * _UNITS_S[text[-1:].lower()]
    except (KeyError, FieldError):
        raise FieldError("wall-time", f"{shown(text)} is not a time such as 90s, 30m or 8h") from None

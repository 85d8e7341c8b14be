"""`tilewright worker`."""

import logging
from dataclasses import asdict, replace
from typing import Annotated

import typer

from db.workers import Member
from search_spaces import get_soc
from tilewright.cli.options import DEFAULT_DB, Db, Json, RunnerFlags, grouped
from tilewright.cli.output import emit, note
from tuner.answers import open_database
from tuner.campaigns.heartbeat import Periods
from tuner.runners import open_runner


def register(app: typer.Typer) -> None:
    app.command()(worker)


@grouped
def worker(
    running: RunnerFlags,
    soc: Annotated[
        str | None, typer.Option(help="The chip to serve. Default: the NPU's, or any with no NPU.")
    ] = None,
    heartbeat: Annotated[
        float, typer.Option(envvar="TILEWRIGHT_HEARTBEAT", help="Seconds between heartbeats.")
    ] = Periods.heartbeat_s,
    lost_after: Annotated[
        float,
        typer.Option(envvar="TILEWRIGHT_LOST_AFTER", help="Seconds of silence before others take its job."),
    ] = Periods.lost_after_s,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Work on campaigns with one device, until stopped."""
    from tuner.campaigns.worker import serve

    periods, options = Periods(heartbeat, lost_after), running.options
    if options.replay is None and (options.name or "").strip().lower() == "replay":
        note("With no --replay file, this worker replays only the files that campaigns bring.")
        options = replace(options, name="model")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("tuner").setLevel(logging.INFO)

    def announce(me: Member) -> None:
        note(f"Worker {me.id} serves {me.soc or 'any SoC'} with the {me.runner} runner, on {database.name}.")
        if as_json:
            emit(asdict(me))

    chip, device = get_soc(soc) if soc else None, None
    with open_runner(options, None) as runner, open_database(db) as database:
        if own := runner.device_soc(chip):
            chip, device = own, options.device
        serve(database, runner, chip, periods, device=device, on_ready=announce)

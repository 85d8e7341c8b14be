"""`tilewright worker`."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from db.workers import Member
from search_spaces import get_soc
from tilewright.cli.options import DEFAULT_DB, Db, Json, RunnerFlags, grouped
from tilewright.cli.output import emit, note
from tuner.answers import open_database
from tuner.answers.user_kernels import use_kernel_file
from tuner.campaigns.heartbeat import Periods
from tuner.runners import RunnerOptions, open_runner


def register(app: typer.Typer) -> None:
    app.command()(worker)


@grouped
def worker(
    running: RunnerFlags,
    soc: Annotated[
        str | None, typer.Option(help="The chip to serve. Default: the NPU's, or any with no NPU.")
    ] = None,
    kernel: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.toml", help="Measure this kernel of yours for campaigns. Repeatable."),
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
    from tuner.runners.command import CommandRunner

    periods, options = Periods(heartbeat, lost_after), running.options
    files = [use_kernel_file(path, db) for path in kernel or ()]
    by_kernel = {file.kernel.name: CommandRunner(file, options.device, options.python) for file in files}
    if files and (options.name or "").strip().lower() != "npu":
        # --device and --python are then for the files' commands, which need no torch_npu.
        options = RunnerOptions(options.name or ("replay" if options.replay else "model"), options.replay)
    if options.replay is None and (options.name or "").strip().lower() == "replay":
        note("With no --replay file, this worker replays only the files that campaigns bring.")
        options = replace(options, name="model")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("tuner").setLevel(logging.INFO)

    def announce(me: Member) -> None:
        note(f"Worker {me.id} serves {me.soc or 'any SoC'} with the {me.runner} runner, on {database.name}.")
        for file in files:
            note(f"It measures {file.kernel.name} with the commands in {file.path}.")
        if as_json:
            emit(asdict(me))

    chip, device = get_soc(soc) if soc else None, running.device if files else None
    with open_runner(options, None) as runner, open_database(db) as database:
        if own := runner.device_soc(chip):
            chip, device = own, options.device
        serve(database, runner, chip, periods, device=device, on_ready=announce, command_runners=by_kernel)

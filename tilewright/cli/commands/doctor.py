"""`tilewright doctor`."""

from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from search_spaces import FieldError, get_soc
from search_spaces.target import parse_l2
from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit
from tuner.answers import open_database

REPORT = "tilewright-doctor.json"


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(
    soc: Annotated[str | None, typer.Option(help="The chip that the device should be.")] = None,
    device: Annotated[int, typer.Option(min=0, help="The NPU to check.")] = 0,
    python: Annotated[Path | None, typer.Option(help="The Python that has torch and torch_npu.")] = None,
    bank: Annotated[Path | None, typer.Option(help="Check this exported bank in place of CATLASS.")] = None,
    every: Annotated[
        bool,
        typer.Option("--all", help="Also build, check and time every device template, and write a report."),
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=f"The report of --all. By default {REPORT}.")
    ] = None,
    l2: Annotated[str, typer.Option(help="cold or warm: how the bank's rows are timed.")] = "cold",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Check that this host can measure, or that a bank works on it. Exits with 1 if a step fails."""
    from tuner.exports.output import write_atomically
    from tuner.runners.npu.bank_check import bank_steps
    from tuner.runners.npu.doctor import catlass_steps, examine
    from tuner.runners.npu.survey import report_text, survey_steps

    wanted, policy = get_soc(soc) if soc else None, parse_l2(l2)
    if bank is not None and not bank.is_dir():
        raise FieldError("bank", f"{bank} is not a folder")
    if every and bank is not None:
        raise FieldError("all", "checks the device templates, and --bank a bank: choose one")
    if output is not None and not every:
        raise FieldError("output", "is the report of --all")
    steps, report = [], output or Path(REPORT)
    with ExitStack() as stack:
        last_steps = bank and partial(bank_steps, stack.enter_context(open_database(db)), bank, policy)
        for step in examine(device, python, wanted, last_steps or (survey_steps if every else catlass_steps)):
            steps.append(step)
            if every:
                # After each step, so that a run which hangs or is stopped still leaves its report.
                write_atomically(report, report_text(steps))
            if as_json:
                emit(asdict(step))
            else:
                fix = f"\n      Fix: {step.fix}" if step.fix else ""
                print(f"{'ok' if step.ok else 'FAIL':<6}{step.name}: {step.detail}{fix}", flush=True)
    if every and not as_json:
        print(f"Wrote {report}. It names no host, and you can send it to us.")
    if not all(step.ok for step in steps):
        raise typer.Exit(1)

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


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(
    soc: Annotated[str | None, typer.Option(help="The chip that the device should be.")] = None,
    device: Annotated[int, typer.Option(min=0, help="The NPU to check.")] = 0,
    python: Annotated[Path | None, typer.Option(help="The Python that has torch and torch_npu.")] = None,
    bank: Annotated[Path | None, typer.Option(help="Check this exported bank in place of CATLASS.")] = None,
    l2: Annotated[str, typer.Option(help="cold or warm: how the bank's rows are timed.")] = "cold",
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Check that this host can measure, or that a bank works on it. Exits with 1 if a step fails."""
    from tuner.runners.npu.bank_check import bank_steps
    from tuner.runners.npu.doctor import catlass_steps, examine

    wanted, policy = get_soc(soc) if soc else None, parse_l2(l2)
    if bank is not None and not bank.is_dir():
        raise FieldError("bank", f"{bank} is not a folder")
    healthy = True
    with ExitStack() as stack:
        last_steps = bank and partial(bank_steps, stack.enter_context(open_database(db)), bank, policy)
        for step in examine(device, python, wanted, last_steps or catlass_steps):
            healthy &= step.ok
            if as_json:
                emit(asdict(step))
            else:
                fix = f"\n      Fix: {step.fix}" if step.fix else ""
                print(f"{'ok' if step.ok else 'FAIL':<6}{step.name}: {step.detail}{fix}", flush=True)
    if not healthy:
        raise typer.Exit(1)

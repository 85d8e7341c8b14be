"""`tilewright calibrate`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from db import measurements
from search_spaces import InputError, get_soc
from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit
from tuner.answers import read_database
from tuner.answers.renewal import renew_predictions

if TYPE_CHECKING:
    from tuner.cost_model.calibration import Calibration


def register(app: typer.Typer) -> None:
    app.command()(calibrate)


def calibrate(
    soc: Annotated[
        str | None, typer.Option(help="The chip. Default: each one that has measurements.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Fit the model to this database's measurements, and keep the fit if it predicts better."""
    from tuner.cost_model import calibration

    with read_database(db) as database:
        with database.read() as connection:
            chips = [get_soc(soc)] if soc else measurements.measured_socs(connection)
        if not chips:
            raise InputError("there are no measurements: tune on an NPU, or `tilewright import` some")
        for chip in chips:
            result = calibration.calibrate(database, chip)
            recomputed = renew_predictions(database, chip)
            if as_json:
                emit(asdict(result) | {"recomputed": recomputed})
            else:
                _print_result(result, calibration.LEAST_PROBLEMS, recomputed)


def _print_result(result: "Calibration", least_problems: int, recomputed: int) -> None:
    print(f"{result.soc}: {result.timings} timings of {result.problems} problems.")
    if result.error_before is None:
        print(f"  Not fitted: that needs {least_problems} problems or more.")
    else:
        print(f"  Held-out error: {result.error_before:.1%} before, {result.error_after:.1%} after.")
        print("  The new fit is stored." if result.kept else "  No better, so the model in use stays.")
        before, after = result.interval_before, result.interval_after
        print(f"  An 80% interval's high end over its low end: {before:.2f} before, {after:.2f} after.")
    if recomputed:
        print(f"  {recomputed} predicted answers were recomputed.")

"""`tilewright predict`."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit
from tuner.answers import open_database
from tuner.cost_model.calibrated import Models
from tuner.formats.measurement_csv import open_measurement_csv
from tuner.formats.row_checks import check_rows
from tuner.formats.sheets import column_key, spreadsheet_text

_ADDED = ("legal", "violations", "predicted_us")


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.csv", help="A measurement CSV; time_us may be absent.")
    ],
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Print a measurement CSV with legal, violations and predicted_us added."""
    sheet = open_measurement_csv(file)
    rows = list(sheet)
    with open_database(db) as database:
        checks = check_rows(rows, Models.load(database))
    replaced = set(map(column_key, _ADDED))
    kept = [place for place, name in enumerate(sheet.header) if column_key(name) not in replaced]
    header = [*(sheet.header[place] for place in kept), *_ADDED]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if not as_json:
        writer.writerow(map(_quoted_once, header))
    for row, check in zip(rows, checks, strict=True):
        cells = [row.at(place) for place in kept]
        added = [int(not check.violations), check.violations, check.predicted_us]
        if as_json:
            emit(dict(zip(header, [*cells, *added], strict=True)))
        else:
            writer.writerow([*map(_quoted_once, cells), *added])


def _quoted_once(cell: str) -> str:
    """A cell that an export has already made safe for spreadsheets must still import as the same text."""
    return cell if cell.startswith("'") else spreadsheet_text(cell)

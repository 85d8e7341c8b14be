"""`tilewright predict`."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from db import Database
from tilewright.options import DEFAULT_DB, Db, Json
from tilewright.output import emit
from tuner.exports.output import spreadsheet_text
from tuner.measurement_csv import open_measurement_csv
from tuner.predictions import Models
from tuner.sheets import column_key
from tuner.verdicts import judge_rows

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
    with Database(db) as database:
        verdicts = judge_rows(rows, Models.load(database))
    replaced = set(map(column_key, _ADDED))
    kept = [place for place, name in enumerate(sheet.header) if column_key(name) not in replaced]
    header = [*(sheet.header[place] for place in kept), *_ADDED]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if not as_json:
        writer.writerow(map(_quoted_once, header))
    for row, verdict in zip(rows, verdicts, strict=True):
        cells = [row.at(place) for place in kept]
        added = [int(not verdict.violations), verdict.violations, verdict.predicted_us]
        if as_json:
            emit(dict(zip(header, [*cells, *added], strict=True)))
        else:
            writer.writerow([*map(_quoted_once, cells), *added])


def _quoted_once(cell: str) -> str:
    """A cell that an export has already made safe for spreadsheets must still import as the same text."""
    return cell if cell.startswith("'") else spreadsheet_text(cell)

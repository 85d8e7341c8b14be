"""`tilewright predict`."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from tilewright import asking
from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit
from tuner.formats.measurement_csv import open_measurement_csv
from tuner.formats.sheets import column_key, spreadsheet_text

_ADDED = ("legal", "violations", "predicted_us", "low_us", "high_us")


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.csv", help="A measurement CSV; time_us may be absent.")
    ],
    kernel: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="The file of a kernel that the rows name.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Print a measurement CSV with legal, violations, predicted_us and its 80% interval added."""
    sheet = open_measurement_csv(file)
    rows = list(sheet)
    predictions = asking.predict(rows, kernel=kernel, db=db)
    replaced = set(map(column_key, _ADDED))
    kept = [place for place, name in enumerate(sheet.header) if column_key(name) not in replaced]
    header = [*(sheet.header[place] for place in kept), *_ADDED]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if not as_json:
        writer.writerow(map(_quoted_once, header))
    for row, found in zip(rows, predictions, strict=True):
        cells = [row.at(place) for place in kept]
        added = [int(found.legal), found.violations, found.predicted_us, found.low_us, found.high_us]
        if as_json:
            emit(dict(zip(header, [*cells, *added], strict=True)))
        else:
            writer.writerow([*map(_quoted_once, cells), *added])


def _quoted_once(cell: str) -> str:
    """Make a cell safe for spreadsheets, unless an export did: it must still import as the same text."""
    return cell if cell.startswith("'") else spreadsheet_text(cell)

"""`tilewright import`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from db import Database
from search_spaces import get_soc
from tilewright.options import DEFAULT_DB, Db, Json
from tilewright.output import emit, note

_UNITS = {"measurements": "measurements", "mstuner": "measurements from msTuner", "bank": "bank rows"}


def register(app: typer.Typer) -> None:
    app.command("import")(import_)


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    soc: Annotated[str | None, typer.Option(help="The chip, for files that do not name theirs.")] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Store measurement CSVs, msTuner's results and CANN bank files. Importing twice changes nothing."""
    from tuner.imports import import_files

    chip = None if soc is None else get_soc(soc)
    with Database(db) as database:
        reports = import_files(database, files, chip)
    for report in reports:
        for line in report.notes:
            note(f"{report.path}: {line}")
        if as_json:
            emit(asdict(report) | {"path": str(report.path)})
        else:
            print(f"{report.path}: {report.rows} {_UNITS[report.kind]}, {report.added} of them new")

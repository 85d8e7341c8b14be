"""`tilewright import`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from search_spaces import get_soc
from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit, note
from tuner.answers import open_database
from tuner.answers.user_kernels import use_kernel

_UNITS = {"measurements": "measurements", "mstuner": "measurements from msTuner", "bank": "bank rows"}


def register(app: typer.Typer) -> None:
    app.command("import")(import_)


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    soc: Annotated[str | None, typer.Option(help="The chip, for files that do not name theirs.")] = None,
    kernel: Annotated[
        list[str] | None, typer.Option(metavar="FILE.toml", help="A kernel of yours that the rows name.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Store measurement CSVs, msTuner's results and CANN bank files. Importing twice changes nothing."""
    from tuner.formats.importing import import_files

    chip = None if soc is None else get_soc(soc)
    for value in kernel or ():
        use_kernel(value, db)
    with open_database(db) as database:
        reports = import_files(database, files, chip)
    for report in reports:
        for line in report.notes:
            note(f"{report.path}: {line}")
        if as_json:
            emit(asdict(report) | {"path": str(report.path)})
        else:
            number = f" (import {report.id})" if report.id else ""
            print(f"{report.path}: {report.rows} {_UNITS[report.kind]}, {report.added} of them new{number}")

"""`tilewright export csv`."""

import typer

from db import Database
from search_spaces import get_soc
from tilewright.options import DEFAULT_DB, Db, Json, OutputPath, SocName
from tilewright.output import print_report
from tuner.exports.csv import export


def register(app: typer.Typer) -> None:
    app.command("csv")(export_csv)


def export_csv(soc: SocName, output: OutputPath, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Write every measurement, failures included, as a measurement CSV."""
    chip = get_soc(soc)
    with Database(db) as database:
        print_report(export(database, chip, output), as_json)

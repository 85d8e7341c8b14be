"""`tilewright export csv`."""

import typer

from search_spaces import get_soc
from tilewright.cli.options import DEFAULT_DB, Db, Json, OutputPath, SocName, WorkloadFilter
from tilewright.cli.output import print_report
from tuner.answers import read_database
from tuner.exports.csv import export


def register(app: typer.Typer) -> None:
    app.command("csv")(export_csv)


def export_csv(
    soc: SocName,
    output: OutputPath,
    workload: WorkloadFilter = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write every measurement, failures included, as a measurement CSV."""
    chip = get_soc(soc)
    with read_database(db) as database:
        print_report(export(database, chip, output, workload=workload), as_json)

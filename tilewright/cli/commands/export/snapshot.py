"""`tilewright export snapshot`."""

import typer

from search_spaces import get_soc
from tilewright.cli.options import DEFAULT_DB, Db, Json, MaxCores, OutputPath, SocName, WorkloadFilter
from tilewright.cli.output import print_report
from tuner.answers import read_database
from tuner.exports.snapshot import export


def register(app: typer.Typer) -> None:
    app.command("snapshot")(export_snapshot)


def export_snapshot(
    soc: SocName,
    output: OutputPath,
    max_cores: MaxCores = None,
    workload: WorkloadFilter = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write every answer, and each kernel's fallbacks, for the Python client to use with no service."""
    chip = get_soc(soc, max_cores)
    with read_database(db) as database:
        print_report(export(database, chip, output, workload=workload), as_json)

"""`tilewright export cann-bank`."""

from typing import Annotated

import typer

from search_spaces import get_soc
from search_spaces.target import parse_l2
from tilewright.cli.options import DEFAULT_DB, Db, Json, MaxCores, OutputPath, SocName, WorkloadFilter
from tilewright.cli.output import print_report
from tuner.answers import read_database


def register(app: typer.Typer) -> None:
    app.command("cann-bank")(export_cann_bank)


def export_cann_bank(
    soc: SocName,
    output: OutputPath,
    include_predicted: Annotated[
        bool, typer.Option("--include-predicted", help="Also rows that were not measured faster than stock.")
    ] = False,
    l2: Annotated[
        str | None, typer.Option(help="cold or warm. Default: cold where measured, else warm.")
    ] = None,
    max_cores: MaxCores = None,
    workload: WorkloadFilter = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write a folder for TUNE_BANK_PATH, keeping the rows that are already there."""
    from tuner.exports.cann_bank import export

    chip, policy = get_soc(soc, max_cores), None if l2 is None else parse_l2(l2)
    with read_database(db) as database:
        print_report(
            export(database, chip, output, include_predicted=include_predicted, l2=policy, workload=workload),
            as_json,
        )

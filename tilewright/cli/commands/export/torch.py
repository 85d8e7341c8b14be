"""`tilewright export torch`."""

from typing import Annotated

import typer

from search_spaces import get_soc
from search_spaces.target import parse_l2
from tilewright.cli.options import DEFAULT_DB, Db, Json, MaxCores, OutputPath, SocName, WorkloadFilter
from tilewright.cli.output import print_report
from tuner.answers import read_database


def register(app: typer.Typer) -> None:
    app.command("torch")(export_torch)


def export_torch(
    soc: SocName,
    output: OutputPath,
    l2: Annotated[str, typer.Option(help="cold or warm: whose winners to take.")] = "cold",
    max_cores: MaxCores = None,
    workload: WorkloadFilter = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write a Python module that calls the measured CATLASS winners from PyTorch."""
    from tuner.exports.torch import export

    chip, policy = get_soc(soc, max_cores), parse_l2(l2)
    with read_database(db) as database:
        print_report(export(database, chip, output, l2=policy, workload=workload), as_json)

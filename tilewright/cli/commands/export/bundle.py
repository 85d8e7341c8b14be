"""`tilewright export bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from search_spaces import get_soc
from search_spaces.target import parse_l2
from tilewright.cli.options import DEFAULT_DB, Db, Json, MaxCores, SocName, WorkloadFilter
from tilewright.cli.output import print_report
from tuner.answers import read_database


def register(app: typer.Typer) -> None:
    app.command("bundle")(export_bundle)


def export_bundle(
    soc: SocName,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    l2: Annotated[str, typer.Option(help="cold or warm: whose winners to take.")] = "cold",
    max_cores: MaxCores = None,
    workload: WorkloadFilter = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write the kernels that beat torch_npu, for tilewright_client.enable() and vLLM to load."""
    from tuner.exports.bundle import export

    chip, policy = get_soc(soc, max_cores), parse_l2(l2)
    with read_database(db) as database:
        print_report(export(database, chip, output, l2=policy, workload=workload), as_json)

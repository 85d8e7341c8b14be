"""`tilewright export optuna`."""

from typing import Annotated

import typer

from search_spaces import get_soc
from tilewright.cli.options import DEFAULT_DB, Db, Json, OutputPath, SocName, WorkloadFilter
from tilewright.cli.output import print_report
from tuner.answers import read_database
from tuner.answers.user_kernels import use_kernel


def register(app: typer.Typer) -> None:
    app.command("optuna")(export_optuna)


def export_optuna(
    soc: SocName,
    output: OutputPath,
    kernel: Annotated[str | None, typer.Option(help="Only this kernel, family or FILE.toml.")] = None,
    workload: WorkloadFilter = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write the measurements as Optuna studies, in a SQLite file that optuna-dashboard opens."""
    from tuner.exports.optuna_studies import export

    chip, named = get_soc(soc), kernel and use_kernel(kernel, db)
    with read_database(db) as database:
        print_report(export(database, chip, output, kernel=named, workload=workload), as_json)

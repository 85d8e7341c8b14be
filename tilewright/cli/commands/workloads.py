"""`tilewright workloads`."""

from dataclasses import asdict
from typing import Annotated

import typer

from db import workloads as stored
from search_spaces import FieldError, get_soc
from search_spaces.soc import soc_from_key
from search_spaces.values import shown
from tilewright.cli.options import DEFAULT_DB, Db, Json, MaxCores
from tilewright.cli.output import emit, note, print_table
from tuner.answers import read_database


def register(app: typer.Typer) -> None:
    app.command()(workloads)


def workloads(
    soc: Annotated[str | None, typer.Option(help="Only this chip's.")] = None,
    max_cores: MaxCores = None,
    remove: Annotated[
        str | None, typer.Option(help="Take this workload's calls out of the totals. Its answers stay.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """List the stored workloads, with their problems and calls."""
    if max_cores is not None and soc is None:
        raise FieldError("soc", "is required with --max-cores")
    key = soc and get_soc(soc, max_cores).key
    with read_database(db) as database:
        with database.read() as connection:
            found = [each for each in stored.listed(connection) if key in (None, each.soc)]
        if remove is not None:
            named = [each for each in found if each.name == remove]
            if not named:
                raise FieldError("remove", f"there is no workload named {shown(remove)}")
            with database.write() as connection:
                for each in named:
                    stored.remove(connection, soc_from_key(each.soc), remove)
            found = [each for each in found if each not in named]
    if as_json:
        for each in found:
            emit(asdict(each))
    elif found:
        rows = ([each.name, each.soc, f"{each.problems:,}", f"{each.calls:,}"] for each in found)
        print_table(["Workload", "SoC", ">Problems", ">Calls"], rows)
    else:
        note("No workload is stored. `tilewright tune FILE` stores one.")

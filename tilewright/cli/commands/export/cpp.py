"""`tilewright export cpp`."""

from functools import partial
from typing import Annotated

import typer

from search_spaces import get_soc
from search_spaces.target import parse_l2
from tilewright.cli.options import DEFAULT_DB, Db, Json, MaxCores, OutputPath, SocName, WorkloadFilter
from tilewright.cli.output import console, print_report
from tuner.answers import read_database
from tuner.answers.user_kernels import use_kernel


def register(app: typer.Typer) -> None:
    app.command("cpp")(export_cpp)


def export_cpp(
    soc: SocName,
    kernel: Annotated[str, typer.Option(help="One kernel or your kernel's FILE.toml, not a family.")],
    output: OutputPath,
    max_variants: Annotated[
        int | None, typer.Option(min=1, help="Compile only the N tilings that lose least.")
    ] = None,
    l2: Annotated[str, typer.Option(help="cold or warm: which answers to take.")] = "cold",
    max_cores: MaxCores = None,
    suffix: Annotated[
        str, typer.Option(help="Ends the namespace, to keep two headers of a kernel apart.")
    ] = "",
    workload: WorkloadFilter = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write one self-contained C++ header for a custom operator's tiling function."""
    from rich.progress import track

    from tuner.exports.cpp import export

    chip, policy, screen = get_soc(soc, max_cores), parse_l2(l2), console(stderr=True)
    bar = partial(
        track, description="Ranges of M", console=screen, transient=True, disable=not screen.is_terminal
    )
    kernel = use_kernel(kernel, db)
    with read_database(db) as database:
        report = export(
            database,
            chip,
            output,
            kernel=kernel,
            l2=policy,
            max_variants=max_variants,
            suffix=suffix,
            track=bar,
            workload=workload,
        )
    print_report(report, as_json)

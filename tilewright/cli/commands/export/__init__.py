"""`tilewright export FORMAT`: a module for each format."""

import sys

import typer

from tilewright.cli.discovery import register_all


def register(app: typer.Typer) -> None:
    formats = typer.Typer(help="Write a SoC's results in another tool's format.", no_args_is_help=True)
    register_all(formats, sys.modules[__name__])
    app.add_typer(formats, name="export")

"""The `tilewright` program."""

import os
import sys
from typing import Annotated

# Tables are scored elementwise, and parallel work uses processes, so BLAS threads would only contend.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import typer

from db import DatabaseError
from search_spaces import InputError
from tilewright import __version__
from tilewright.cli import commands
from tilewright.cli.discovery import register_all


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Find, keep and serve the fastest matmul tilings for Ascend NPUs.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 110},
    )
    app.callback()(_program_options)
    register_all(app, commands)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tilewright {__version__}")
        raise typer.Exit


def _program_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit."),
    ] = False,
) -> None:
    """Declare the options that come before a command."""


def main() -> None:
    try:
        build_app()(prog_name="tilewright")
    except (InputError, DatabaseError) as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)

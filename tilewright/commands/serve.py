"""`tilewright serve`."""

import os
from typing import Annotated

import typer

from db import Database
from tilewright.options import DEFAULT_DB, Db


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    db: Db = DEFAULT_DB,
) -> None:
    """Serve lookups and the dashboard over HTTP."""
    import uvicorn

    from api.app import create_app

    uvicorn.run(create_app(Database(db), os.environ["TILEWRIGHT_TOKEN"]), host=host, port=port)

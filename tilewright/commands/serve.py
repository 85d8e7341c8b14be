"""`tilewright serve`."""

import secrets
from typing import Annotated

import typer

from db import Database
from tilewright.options import DEFAULT_DB, Db, Json
from tilewright.output import emit


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Serve lookups and the dashboard over HTTP. Writes need TILEWRIGHT_TOKEN, or the token printed here."""
    from api import server
    from api.app import create_app
    from api.settings import Settings

    settings = Settings.from_environment()
    token = settings.token.get_secret_value() if settings.token else secrets.token_urlsafe(24)
    with server.listen(host, port) as listener, Database(db) as database:
        app = create_app(database, token, settings)
        url = server.url_of(listener)
        link = None if settings.token else f"{url}/signin?token={token}"
        if as_json:
            emit({"url": url, "signin": link})
        else:
            print(f"Serving {database.name} at {url}" + (f"\nSign in: {link}" if link else ""), flush=True)
        server.run(app, listener, on_stop=app.state.lookups.misses.close)

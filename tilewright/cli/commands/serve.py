"""`tilewright serve`."""

import secrets
from typing import Annotated

import typer

from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit
from tuner.answers import open_database
from tuner.answers.user_kernels import use_kernel


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    kernel: Annotated[
        list[str] | None, typer.Option(help="A kernel file to store first. Its commands are never run here.")
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Serve lookups and the dashboard over HTTP. Writes need TILEWRIGHT_TOKEN, or the token printed here."""
    from api.http import server
    from api.http.settings import Settings
    from api.service.app import create_app

    settings = Settings.from_environment()
    token = settings.token.get_secret_value() if settings.token else secrets.token_urlsafe(24)
    for file in kernel or ():
        use_kernel(file, db)
    with server.listen(host, port) as listener, open_database(db) as database:
        app = create_app(database, token, settings)
        app.state.lookups.misses.warm_up()
        url = server.url_of(listener)
        link = None if settings.token else f"{(settings.public_url or url).rstrip('/')}/signin?token={token}"
        if as_json:
            emit({"url": url, "signin": link})
        else:
            print(f"Serving {database.name} at {url}" + (f"\nSign in: {link}" if link else ""), flush=True)
        server.run(app, listener, on_stop=app.state.lookups.misses.close)

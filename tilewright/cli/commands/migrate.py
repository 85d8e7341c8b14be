"""`tilewright migrate`."""

import typer

from db import Database, migrations
from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit, note
from tuner.cost_model.calibrated import lapsed_notes


def register(app: typer.Typer) -> None:
    app.command()(migrate)


def migrate(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Create or upgrade the database and its job queues, ahead of a deployment's other processes."""
    from tuner.campaigns import queues

    with Database(db) as database:
        queues.migrate(database)
        for text in lapsed_notes(database).values():
            note(f"{text}.")
    revision = migrations.revisions()[-1]
    if as_json:
        emit({"db": database.name, "revision": revision})
    else:
        print(f"{database.name} is at schema {revision}.")

"""A mistyped `--db` opens a new, empty database. A command that only reads would then answer from nothing."""

import typer

from db.engines import missing_file
from tilewright.cli.output import note

_FILL_A_DATABASE = {"tune", "import", "migrate", "worker", "start"}


def note_if_missing(context: typer.Context, parameter: typer.CallbackParam, location: str) -> str:
    """Say so if the user named a SQLite file that is not there. This is the callback of `--db`."""
    source = context.get_parameter_source(str(parameter.name))
    is_given = source is not None and source.name != "DEFAULT"
    # The `db` commands refuse a missing database themselves.
    group = context.parent and context.parent.info_name
    if is_given and context.info_name not in _FILL_A_DATABASE and group != "db" and missing_file(location):
        note(f"Note: the database {location} did not exist, so this command starts from an empty one.")
    return location

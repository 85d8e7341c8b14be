"""A mistyped `--db` reads as an empty database, so a command that only reads has to say so."""

import typer

from db.engines import missing_file
from tilewright.cli.output import note

_FILL_A_DATABASE = {"tune", "import", "migrate", "worker", "start"}
_REFUSE_A_MISSING_ONE = {"forget", "restore", "backup", "copy", "prune"}
_OPEN_NONE = {"report"}


def note_if_missing(context: typer.Context, parameter: typer.CallbackParam, location: str) -> str:
    """Say so if the user named a SQLite file that is not there. This is the callback of `--db`."""
    source = context.get_parameter_source(str(parameter.name))
    is_given = source is not None and source.name != "DEFAULT"
    reads = context.info_name not in _FILL_A_DATABASE | _REFUSE_A_MISSING_ONE | _OPEN_NONE
    if is_given and reads and missing_file(location):
        note(f"Note: the database {location} did not exist, so this command starts from an empty one.")
    return location

"""Brings a database up to this release's schema."""

from functools import cache
from pathlib import Path

from sqlalchemy import Connection, inspect, text

_ROOT = Path(__file__).resolve().parent.parent
# A wheel carries the folder under another name, and has the real Alembic beside it.
FOLDER = _ROOT / ("tilewright_migrations" if (_ROOT / "tilewright_migrations").is_dir() else "alembic")
_MIGRATION_LOCK = 0x54494C45
_FIRST_TABLE = "answer_clock"


@cache
def revisions() -> list[str]:
    """Oldest first. Read from the file names, which spares an up-to-date database Alembic's import."""
    return sorted(path.name.partition("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def current_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def is_another_programs(connection: Connection) -> bool:
    """Say whether the `alembic_version` table is someone else's. Other programs number revisions too."""
    tables = set(inspect(connection).get_table_names())
    if "alembic_version" not in tables or _FIRST_TABLE in tables:
        return False
    revision = str(current_revision(connection))
    could_be_newer = len(revision) == 4 and revision.isdigit() and revision > revisions()[-1]
    return len(tables) > 1 or not could_be_newer


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Inside the caller's write transaction: of several first users, one migrates and the rest wait."""
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, revision)

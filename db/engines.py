"""Turns what a user gave as a database into a URL and a pool of connections."""

import os
import sqlite3
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, QueuePool, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError

from search_spaces import FieldError

BUSY_SECONDS = 60
OLDEST_SQLITE = (3, 35)
"""The first with RETURNING."""

_LIBPQ_DEFAULTS = {
    "connect_timeout": "5",
    # Without it, a SQL_ASCII database gives bytes in place of text.
    "client_encoding": "utf8",
    # A host that vanishes sends no error, and the system's default is to wait for hours.
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "keepalives_count": "4",
}
_READ_ONLY, _TIMED_OUT = "25006", "57014"


def database_url(location: str) -> URL:
    """Read a SQLite path or a URL."""
    if "://" not in location:
        # Path.expanduser raises for an unknown user, where a shell leaves the name as it is.
        path = Path(os.path.expanduser(location))  # noqa: PTH111
        return URL.create("sqlite", database=str(path.absolute()))
    try:
        url = make_url(location.replace("postgres://", "postgresql://", 1))
    except (ArgumentError, ValueError):
        raise FieldError("db", "is not a valid URL") from None
    if url.get_backend_name() == "postgresql":
        return url.set(drivername="postgresql+psycopg", query={**_LIBPQ_DEFAULTS, **url.query})
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise FieldError("db", "must be a SQLite file or a postgresql:// URL")
    return database_url(str(url.database))


def missing_file(location: str) -> Path | None:
    """Give the SQLite file that the location names, if there is no such file."""
    url = database_url(location)
    path = Path(str(url.database))
    return path if url.get_backend_name() == "sqlite" and not os.path.lexists(path) else None


def open_engine(url: URL, most_connections: int | None = None, *, pooled: bool = True) -> Engine:
    """Make the pool. `most_connections` limits one to PostgreSQL, where a connection is scarce."""
    if url.get_backend_name() == "sqlite":
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise FieldError(
                "db",
                f"this Python has SQLite {sqlite3.sqlite_version}, and Tilewright needs 3.35 or later: "
                "use a newer Python, such as conda-forge's, or a postgresql:// database",
            )
        options = {"timeout": BUSY_SECONDS, "isolation_level": None}
        return create_engine(url, connect_args=options, poolclass=QueuePool if pooled else NullPool)
    size = {"pool_size": most_connections, "max_overflow": 0} if most_connections else {}
    try:
        # Prepared statements clash behind a pooler that shares sessions between transactions.
        engine = create_engine(url, pool_pre_ping=True, connect_args={"prepare_threshold": None}, **size)
    except ImportError:
        raise FieldError("db", "PostgreSQL needs the `postgres` extra: pip install '.[postgres]'") from None
    event.listen(engine, "handle_error", _drop_hobbled_sessions)
    return engine


def _drop_hobbled_sessions(context: ExceptionContext) -> None:
    """A session keeps the settings that it began with, so it could stay read-only long after the server."""
    if getattr(context.original_exception, "sqlstate", None) in (_READ_ONLY, _TIMED_OUT):
        context.is_disconnect = True

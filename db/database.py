"""Opening a database, and transactions on it."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from db import migrations
from search_spaces import FieldError

BUSY_SECONDS = 60
_HINTS = {
    sqlite3.SQLITE_CANTOPEN: ": its folder must exist and be writable",
    sqlite3.SQLITE_READONLY: ": the file and its folder must be writable",
    sqlite3.SQLITE_IOERR: ": is the disk full?",
}


class DatabaseError(Exception):
    """The database is out of reach, full, read-only, corrupt or too new. One line, with no password."""


class Database:
    """Opens a URL or a SQLite path, and migrates it where needed. Safe to share between threads."""

    def __init__(self, location: str | Path) -> None:
        self.url = _url(str(location))
        self.engine = _engine(self.url)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @property
    def name(self) -> str:
        """Fit for logs and pages. A query string can hold a password too, so it is left out."""
        return str(self.url.database) if self.is_sqlite else self.url.set(query={}).render_as_string()

    def __reduce__(self) -> tuple[Callable[[str], "Database"], tuple[str]]:
        """Another process opens it for itself, once."""
        return _reopened, (self.url.render_as_string(hide_password=False),)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._plain_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, committed when the block ends."""
        with self._plain_errors(), self.engine.begin() as connection:
            if self.is_sqlite:
                # A reader that turns writer fails at once if another has written. This waits its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def reopen(self) -> None:
        """Drop the connections and migrate again, as is needed after a restore from an older copy."""
        self.engine.dispose()
        self._prepare()

    def close(self) -> None:
        self.engine.dispose()

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            reason = str(error.orig).strip().partition("\n")[0]
            raise DatabaseError(
                f"database {self.name}: {reason}{_HINTS.get(_sqlite_code(error), '')}"
            ) from error

    def _prepare(self) -> None:
        with self.read() as connection:
            revision = migrations.current_revision(connection)
        if revision is not None and revision not in migrations.revisions():
            raise DatabaseError(
                f"database {self.name} was written by a newer release (schema {revision}) "
                "and was left untouched: upgrade Tilewright to open it"
            )
        if self.is_sqlite:
            self._use_wal()
        if revision != migrations.revisions()[-1]:
            with self.write() as connection:
                migrations.upgrade(connection)

    def _use_wal(self) -> None:
        """SQLite does not wait for other processes when it changes the journal mode, so this does."""
        deadline = time.monotonic() + BUSY_SECONDS
        with self.read() as connection:
            while True:
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                    return
                except OperationalError as error:
                    busy = _sqlite_code(error) == sqlite3.SQLITE_BUSY
                    if not busy or time.monotonic() > deadline:
                        raise
                    time.sleep(0.02)


@cache
def _reopened(url: str) -> Database:
    return Database(url)


def _sqlite_code(error: DBAPIError) -> int:
    return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF


def _url(location: str) -> URL:
    if "://" not in location:
        # Path.expanduser raises for an unknown user, where a shell leaves the name as it is.
        path = Path(os.path.expanduser(location))  # noqa: PTH111
        return URL.create("sqlite", database=str(path.absolute()))
    try:
        url = make_url(location.replace("postgres://", "postgresql://", 1))
    except (ArgumentError, ValueError):
        raise FieldError("db", "is not a valid URL") from None
    if url.get_backend_name() == "postgresql":
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise FieldError("db", "must be a SQLite file or a postgresql:// URL")
    return _url(str(url.database))


def _engine(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        return create_engine(url, connect_args={"timeout": BUSY_SECONDS, "isolation_level": None})
    try:
        return create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 5})
    except ImportError:
        raise FieldError("db", "PostgreSQL needs the `postgres` extra: pip install '.[postgres]'") from None

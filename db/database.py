"""Opening a database, and transactions on it."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, exc
from sqlalchemy.exc import DBAPIError, OperationalError

from db import migrations
from db.engines import BUSY_SECONDS, database_url, open_engine

_HINTS = {
    sqlite3.SQLITE_CANTOPEN: ": its folder must exist and be writable",
    sqlite3.SQLITE_READONLY: ": the file and its folder must be writable",
    sqlite3.SQLITE_IOERR: ": is the disk full?",
}


class DatabaseError(Exception):
    """The database is out of reach, full, read-only, corrupt or too new. One line, with no password."""


class Database:
    """Opens a URL or a SQLite path, and migrates it where needed. Safe to share between threads."""

    def __init__(self, location: str | Path, *, migrate: bool = True) -> None:
        self.url = database_url(str(location))
        self.engine = open_engine(self.url)
        self._answered = threading.Event()
        self._probe: threading.Thread | None = None
        try:
            if migrate:
                self._prepare()
        except BaseException:
            self.close()
            raise

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @property
    def name(self) -> str:
        """Give a name for logs and pages. A query string can hold a password too, so it is left out."""
        return str(self.url.database) if self.is_sqlite else self.url.set(query={}).render_as_string()

    def __reduce__(self) -> tuple[Callable[[str], "Database"], tuple[str]]:
        """Another process opens it for itself, once."""
        return _reopened, (self.url.render_as_string(hide_password=False),)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self.plain_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Read the database as it is at one moment, while others go on writing."""
        with self.read() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Run one transaction, which is committed when the block ends."""
        with self.plain_errors(), self.engine.begin() as connection:
            if self.is_sqlite:
                # A reader that turns writer fails at once if another has written. This waits its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def responds(self, within_s: float) -> bool:
        """Say whether the database answers a query in time. For one thread at a time.

        A frozen server keeps its connections open and raises nothing, so the query runs on a thread of
        its own. There is never more than one such thread.
        """
        if self._probe is None or not self._probe.is_alive():
            self._answered.clear()
            self._probe = threading.Thread(target=self._ask, daemon=True)
            self._probe.start()
        self._probe.join(within_s)
        return self._answered.is_set()

    def _ask(self) -> None:
        with suppress(DatabaseError), self.read() as connection:
            connection.exec_driver_sql("SELECT 1")
            self._answered.set()

    def limit_connections(self, most: int) -> None:
        """Hold no more connections to PostgreSQL than that from now on. Call it before threads share it."""
        self.engine.dispose()
        self.engine = open_engine(self.url, most)

    def close_when_idle(self) -> None:
        """Keep a SQLite file open only during a transaction. Call it before threads share the database.

        An open connection would go on reading a file that has been replaced, and would keep its WAL alive.
        """
        if self.is_sqlite:
            self.engine.dispose()
            self.engine = open_engine(self.url, pooled=False)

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
    def plain_errors(self) -> Iterator[None]:
        """Turn the driver's errors in the block into `DatabaseError`."""
        try:
            yield
        except exc.TimeoutError as error:
            raise DatabaseError(f"database {self.name}: all connections are waiting for it") from error
        except DBAPIError as error:
            reason = str(error.orig).strip().partition("\n")[0]
            raise DatabaseError(
                f"database {self.name}: {reason}{_HINTS.get(_sqlite_code(error), '')}"
            ) from error

    def _prepare(self) -> None:
        with self.read() as connection:
            revision = migrations.current_revision(connection)
            if migrations.is_another_programs(connection):
                raise DatabaseError(
                    f"database {self.name} belongs to another program, whose `alembic_version` table "
                    "it has, and was left untouched: give Tilewright a database of its own"
                )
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

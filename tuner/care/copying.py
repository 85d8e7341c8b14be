"""Copies of a database that are whole while others write to it."""

import os
import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from db import Database, DatabaseError, changes, merging, migrations
from db.answers import answers
from db.measurements import measurements
from search_spaces import InputError
from tuner.answers.user_kernels import load_kernels
from tuner.care.withdrawing import decide_again, follow_withdrawals, list_toolchains


@dataclass(frozen=True)
class Copied:
    rows: dict[str, int]
    """How many were new to the target, by table."""
    notes: list[str]


def copy(source: Database, target: Database) -> Copied:
    """Merge all of `source` into `target` in one transaction. A second time changes nothing."""
    if source.name == target.name or (
        source.is_sqlite and target.is_sqlite and Path(source.name).samefile(target.name)
    ):
        raise InputError(f"{target.name} is the database that is being copied")
    with target.write() as writing:
        changes.lock(writing)
        last_id = writing.scalar(sa.select(sa.func.max(measurements.c.id))) or 0
        was_empty = not last_id and writing.execute(sa.select(answers.c.soc).limit(1)).first() is None
        try:
            with source.snapshot() as reading:
                merged = merging.merge(reading, writing)
        except DatabaseError as error:  # It names the source, though either of the two may have failed.
            reason = str(error).removeprefix(f"database {source.name}: ")
            raise DatabaseError(f"cannot copy {source.name} into {target.name}: {reason}") from error
        if merged.copied:
            load_kernels(writing)
            list_toolchains(writing)
            follow_withdrawals(writing)
            decide_again(writing, [] if was_empty else _with_news(writing, last_id, merged.revision))
    return Copied(merged.copied, merged.notes)


def _with_news(connection: sa.Connection, last_id: int, revision: int) -> set[tuple[str, str, str]]:
    """Give the chip, kernel and problem of each new measurement and of each new answer."""
    measured = sa.select(*measurements.c["soc", "kernel", "problem"]).where(measurements.c.id > last_id)
    answered = sa.select(*answers.c["soc", "kernel", "problem"]).where(answers.c.revision == revision)
    rows = connection.execute(sa.union(measured, answered))
    return {(soc_key.partition("/")[0], kernel, problem) for soc_key, kernel, problem in rows}


def backup(db: Database, path: Path) -> None:
    """Write the database, of either kind, to a new SQLite file, which appears only once it is whole.

    It never upgrades the database, since a backup is the way back from an upgrade.
    """
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and was left as it is: give a new name")
    if not db.is_sqlite:
        _require_current_schema(db)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if db.is_sqlite:
            _copy_pages(db, draft)
        else:
            with Database(draft) as target:
                copy(db, target)
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode=DELETE")  # So that it is all in the one file.
        draft.replace(path)
    except sqlite3.Error as error:
        raise DatabaseError(f"cannot back up {db.name} to {path}: {error}") from None
    finally:
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(f"{draft}{suffix}").unlink(missing_ok=True)


def _require_current_schema(db: Database) -> None:
    """Refuse a PostgreSQL database of an earlier release: its rows are read through today's tables."""
    with db.read() as connection:
        revision = migrations.current_revision(connection)
        is_ours = not migrations.is_another_programs(connection)
    if is_ours and revision in migrations.revisions()[:-1]:
        raise InputError(
            f"{db.name} is from an earlier release (schema {revision}), and was left as it is: "
            "back it up with pg_dump, or upgrade it first with `tilewright migrate`"
        )
    db.reopen()


def _copy_pages(db: Database, path: Path) -> None:
    """SQLite's own backup takes all pages in one read transaction, those still in the log included."""
    with db.read() as connection, closing(sqlite3.connect(path)) as target:
        source = connection.connection.driver_connection
        assert isinstance(source, sqlite3.Connection)
        source.backup(target)

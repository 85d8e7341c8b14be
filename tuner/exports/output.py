"""What all exports share: their report, the choice of a workload, and safe writing."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from db import Database, workloads
from search_spaces import InputError, Soc

_SQLITE_MAGIC = b"SQLite format 3\0"


@dataclass(frozen=True)
class Report:
    paths: tuple[Path, ...]
    rows: int
    notes: tuple[str, ...] = ()
    """What was left out and why, and any warning."""


def workload_problems(db: Database, soc: Soc, workload: str | None) -> set[str] | None:
    """Give the keys of the problems that an export is narrowed to, or None for all."""
    if workload is None:
        return None
    with db.read() as connection:
        return set(workloads.usage_in(connection, soc, workload))


def write_atomically(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, and a failure leaves the old one."""
    path = _writable_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _writable_file(path: Path) -> Path:
    """The file behind any links. A rename would otherwise replace a link, a device or a database."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file")
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
                raise InputError(f"{path} is a database, and was left as it is")
    return path.resolve()

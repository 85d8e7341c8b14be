"""What all exports share."""

import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from search_spaces import InputError

_SQLITE_MAGIC = b"SQLite format 3\0"
_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Report:
    paths: tuple[Path, ...]
    rows: int
    notes: tuple[str, ...] = ()
    """What was left out and why, and any warning."""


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


def spreadsheet_text(text: str) -> str:
    """A user's text as a CSV cell that no spreadsheet will run as a formula."""
    risky = text.lstrip("' ").startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if risky else text

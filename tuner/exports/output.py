"""What all exports share."""

import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Report:
    paths: tuple[Path, ...]
    rows: int
    notes: tuple[str, ...] = ()
    """What was left out and why, and any warning."""


def write_atomically(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, and a failure leaves the old one."""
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


def spreadsheet_text(text: str) -> str:
    """A user's text as a CSV cell that no spreadsheet will run as a formula."""
    risky = text.lstrip("' ").startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if risky else text

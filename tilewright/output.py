"""Results go to standard output, and everything else to standard error. Users' text is never markup."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from tuner.exports.output import Report

_PIPE_WIDTH = 400


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def emit(record: object) -> None:
    print(json.dumps(record), flush=True)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with `>` gets a column aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(
            title.lstrip(">"), justify="right" if title.startswith(">") else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    console().print(table)


def print_report(report: Report, as_json: bool) -> None:
    for line in report.notes:
        note(line)
    if as_json:
        emit({"paths": [str(path) for path in report.paths], "rows": report.rows, "notes": report.notes})
    else:
        print(f"Wrote {report.rows} rows to {', '.join(map(str, report.paths)) or 'no file'}.")

"""Results go to standard output, and everything else to standard error. Users' text is never markup."""

import json
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TextIO

from rich.console import Console

from search_spaces.wording import counted
from tilewright.cli.layout import Column, table_lines, wrapped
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


def say(text: str, *, stderr: bool = False, indent: int = 2) -> None:
    """A sentence, which a terminal gets in lines of whole words."""
    stream = sys.stderr if stderr else sys.stdout
    print(*wrapped(text, _room(stream), " " * indent), sep="\n", file=stream, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], below: Collection[str] = ()) -> None:
    """A heading that starts with `>` is aligned right. A narrow terminal gets `below` under each row."""
    body = [["" if cell is None else str(cell) for cell in row] for row in rows]
    by_column = zip_longest(header, *body, fillvalue="")
    columns = [Column(title.lstrip(">"), cells, title.startswith(">")) for title, *cells in by_column]
    for line in table_lines(columns, _room(sys.stdout), below):
        print(line)


def print_records(records: Sequence[Mapping[str, str]], below: Collection[str] = ()) -> None:
    """A table of cells by heading, without its empty columns."""
    if records:
        header = [title for title in records[0] if any(record[title] for record in records)]
        print_table(header, ([record[title] for title in header] for record in records), below)


def print_report(report: Report, as_json: bool) -> None:
    for line in report.notes:
        note(line)
    if as_json:
        emit({"paths": [str(path) for path in report.paths], "rows": report.rows, "notes": report.notes})
    else:
        print(f"Wrote {counted(report.rows, 'row')} to {', '.join(map(str, report.paths)) or 'no file'}.")


def _room(stream: TextIO) -> int:
    return shutil.get_terminal_size().columns if stream.isatty() else sys.maxsize

"""CSV files as people and spreadsheets save them, read a row at a time."""

import csv
import re
import stat
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from search_spaces import FieldError, InputError
from search_spaces.values import shown

MAX_FILE_BYTES = 16 << 30
MAX_LINE_CHARACTERS = 1 << 20
_HEADER_SEARCH_LINES = 50
_TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")
# An undecodable byte arrives as a lone surrogate, and UTF-16 or binary data is full of NULs.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\ufeff-]+", "", name).lower()


def printable(text: str) -> str:
    """A user's name for something, cut to fit a table and without control characters."""
    return "".join(filter(str.isprintable, text[:100]))


@dataclass(frozen=True)
class Row(Mapping[str, str]):
    """Cells by column name, however the header spells it. `cells` holds them as they were written."""

    sheet: "Sheet"
    line: int
    cells: list[str]

    def __getitem__(self, name: str) -> str:
        return self.at(self.sheet.positions[column_key(name)])

    def at(self, place: int) -> str:
        cell = self.cells[place].strip()
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        if self.sheet.delimiter == ";" and _DECIMAL_COMMA.fullmatch(cell):
            return cell.replace(",", ".")
        return cell

    def __iter__(self) -> Iterator[str]:
        return iter(self.sheet.header)

    def __len__(self) -> int:
        return len(self.cells)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the file, line and column to an input error from the block."""
        try:
            yield
        except FieldError as error:
            raise self.sheet.fault(self.line, error.field, error.reason) from None
        except InputError as error:
            raise InputError(f"{self.sheet.name}, line {self.line}: {error}") from None


@dataclass(frozen=True)
class Sheet:
    path: Path
    name: str
    header: list[str]
    positions: dict[str, int]
    delimiter: str
    header_line: int

    def has(self, name: str) -> bool:
        return column_key(name) in self.positions

    def fault(self, line: int, column: str | int, reason: str) -> InputError:
        return InputError(f"{self.name}, line {line}, column {column}: {reason}")

    def __iter__(self) -> Iterator[Row]:
        """Rows as wide as the header. Empty rows, totals and the headers of joined files are left out."""
        width = len(self.header)
        keys = [column_key(name) for name in self.header]
        for line, cells in self._records():
            if not any(map(str.strip, cells)) or cells[0].strip(" :").lower() in _TOTALS:
                continue
            if any(map(str.strip, cells[width:])):
                reason = f"the header has only {width} columns; quote a value that holds {self.delimiter!r}"
                raise self.fault(line, width + 1, reason)
            cells = cells[:width] + [""] * (width - len(cells))
            if any(column_key(cell) != key for cell, key in zip(cells, keys, strict=True)):
                yield Row(self, line, cells)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each with the line that it starts on: a quoted cell can span several."""
        lines = islice(text_lines(self.path, self.name), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            start = next(islice(text_lines(self.path, self.name), line - 1, None))
            column = _broken_column(start, self.delimiter)
            raise self.fault(line, column, f"a quote is left open or out of place ({error})") from None


def open_sheet(path: Path, is_header: Callable[[Set[str]], bool], expected: str, name: str = "") -> Sheet:
    """The header is the first line whose `column_key`s pass `is_header`, as `expected` describes."""
    name = name or str(path)
    for number, line in enumerate(islice(text_lines(path, name), _HEADER_SEARCH_LINES), 1):
        for delimiter in ",;\t":
            header = [cell.strip() for cell in _split(line, delimiter)]
            while header and not header[-1]:
                header.pop()
            positions = {column_key(cell): place for place, cell in enumerate(header)}
            if is_header(positions.keys()):
                return _without_twins(Sheet(path, name, header, positions, delimiter, number))
    raise InputError(f"{name}: found no header with {expected}")


def text_lines(path: Path, name: str) -> Iterator[str]:
    """The lines of a UTF-8 file within the limits. Errors call the file `name`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{name} is not a plain file")
        if status.st_size > MAX_FILE_BYTES:
            raise InputError(f"{name} is over the limit of {MAX_FILE_BYTES >> 30} GiB for a file")
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if ("\0" in line or not line.isascii()) and (stray := _NOT_TEXT.search(line)):
                    place = f"line {number}, character {stray.start() + 1}"
                    raise InputError(f"{name} is not UTF-8 text ({place}): save it as UTF-8")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(f"{name}, line {number}: over {MAX_LINE_CHARACTERS:,} characters long")
                yield line
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])


def _broken_column(line: str, delimiter: str) -> int:
    """The first cell that is neither plain nor properly quoted."""
    cell = re.compile(rf' *+(?:"(?:[^"]|"")*+"|(?!")[^{delimiter}]*){delimiter}')
    column, start = 1, 0
    while match := cell.match(line, start):
        column, start = column + 1, match.end()
    return column


def _without_twins(sheet: Sheet) -> Sheet:
    for place, title in enumerate(sheet.header):
        last = sheet.positions[column_key(title)]
        if column_key(title) and last != place:
            reason = f"{shown(title)} is also column {place + 1}; remove or rename one"
            raise sheet.fault(sheet.header_line, last + 1, reason)
    return sheet


_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def spreadsheet_text(text: str) -> str:
    """A user's text as a CSV cell that no spreadsheet will run as a formula."""
    risky = text.lstrip("' ").startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if risky else text

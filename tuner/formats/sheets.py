"""CSV files as people and spreadsheets save them, read a row at a time."""

import codecs
import csv
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from search_spaces import FieldError, InputError
from search_spaces.values import shown

MAX_FILE_BYTES = 16 << 30
MAX_LINE_CHARACTERS = 1 << 20
_HEADER_SEARCH_LINES = 50
_TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")
# Where the comma is the decimal mark, 1.748 is how a spreadsheet writes 1748.
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_DECIMAL_POINT = re.compile(r"[+-]?[0-9]+\.[0-9]+")
_NAMED_LINES = 20
# An undecodable byte arrives as a lone surrogate, and UTF-16 or binary data is full of NULs.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x1f]|\x00{4}|^%PDF")


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\ufeff-]+", "", name).lower()


def printable(text: str) -> str:
    """A user's name for something, cut to fit a table and without control characters."""
    return "".join(filter(str.isprintable, text[:100]))


class _PlacedError(InputError):
    """An error whose message already names its file, line and column."""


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
        if self.sheet.delimiter != ";":
            return cell
        if _MAYBE_THOUSANDS.fullmatch(cell) and not self.sheet.has_decimal_points:
            reason = f"{shown(cell)} is ambiguous in a file with semicolons, where a point can mark thousands"
            advice = f"write {cell.replace('.', '')} or {cell.replace('.', ',')}"
            raise self.sheet.fault(self.line, self.sheet.header[place], f"{reason}: {advice}")
        return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell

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
        except _PlacedError:
            raise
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
    _left_out: dict[str, list[int]] = field(default_factory=dict, compare=False)

    def has(self, name: str) -> bool:
        return column_key(name) in self.positions

    def fault(self, line: int, column: str | int, reason: str) -> InputError:
        return _PlacedError(f"{self.name}, line {line}, column {column}: {reason}")

    def notes(self, used: Iterable[str] | None = None) -> list[str]:
        """Name the rows that were left out when the sheet was read, and the columns that are not `used`."""
        notes = []
        if used is not None:
            keys = set(map(column_key, used)) - {""}
            ignored = [
                shown(title) if title else f"{number} (no name)"
                for number, title in enumerate(self.header, 1)
                if column_key(title) not in keys
            ]
            if ignored:
                notes.append(f"{self.name}: ignored the {_listed('column', ignored)}")
        if self.header_line > 1:
            notes.append(f"{self.name}: left out what stands above the header in line {self.header_line}")
        for reason, lines in self._left_out.items():
            named = [*map(str, lines[:_NAMED_LINES]), *(["more"] if lines[_NAMED_LINES:] else [])]
            notes.append(f"{self.name}: left out {_listed('line', named)}, as {reason}")
        return notes

    @cached_property
    def has_decimal_points(self) -> bool:
        """Tell whether some number's point can only be a decimal mark, and no number has a decimal comma."""
        found = False
        for cell in (cell.strip() for _, cells, _ in self._records() for cell in cells):
            if _DECIMAL_COMMA.fullmatch(cell):
                return False
            found = found or bool(_DECIMAL_POINT.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell))
        return found

    def __iter__(self) -> Iterator[Row]:
        """Give rows as wide as the header, without empty ones. `notes` names any other that is left out."""
        width = len(self.header)
        keys = [column_key(name) for name in self.header]
        self._left_out.clear()
        for line, cells, is_ended in self._records():
            if not any(map(str.strip, cells)):
                continue
            if self._is_total(cells):
                self._leave_out(line, "a total")
                continue
            if len(cells) < width and not is_ended:
                reason = "the last row is short and has no line end; is the file cut short?"
                raise self.fault(line, self.header[len(cells) - 1] or len(cells), reason)
            if any(map(str.strip, cells[width:])):
                reason = f"the header has only {width} columns; quote a value that holds {self.delimiter!r}"
                raise self.fault(line, width + 1, reason)
            cells = cells[:width] + [""] * (width - len(cells))
            if any(column_key(cell) != key for cell, key in zip(cells, keys, strict=True)):
                yield Row(self, line, cells)
            else:
                self._leave_out(line, "a repeated header")

    def _is_total(self, cells: list[str]) -> bool:
        """Tell a row of totals from a layer that is called `sum`, which has its sizes as any other has."""
        label = cells[0].strip(" :").lower()
        if label not in _TOTALS:
            return False
        places = [self.positions.get(name, len(cells)) for name in "mnk"]
        is_problem = all(0 < place < len(cells) and cells[place].strip() for place in places)
        return not (label == "sum" and is_problem and not self.has("soc"))

    def _leave_out(self, line: int, reason: str) -> None:
        lines = self._left_out.setdefault(reason, [])
        if len(lines) <= _NAMED_LINES:
            lines.append(line)

    def _records(self) -> Iterator[tuple[int, list[str], bool]]:
        """Give the line that each record starts on, its cells, and whether a line end follows it."""
        last = ""
        lines = (last := text for text in islice(text_lines(self.path, self.name), self.header_line, None))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                yield line, cells, last.endswith(("\n", "\r"))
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
                    raise _not_text(path, name, place)
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(f"{name}, line {number}: over {MAX_LINE_CHARACTERS:,} characters long")
                yield line
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def _not_text(path: Path, name: str, place: str) -> InputError:
    """Advise saving as UTF-8 only where that can help: no text file holds these control codes."""
    with path.open("rb") as file:
        start = file.read(4096)
    if not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and _BINARY.search(start):
        return InputError(f"{name} is a binary file, not text; unpack an archive, and save a workbook as CSV")
    return InputError(f"{name} is not UTF-8 text ({place}): save it as UTF-8")


def _listed(noun: str, names: list[str]) -> str:
    return f"{noun} {names[0]}" if len(names) == 1 else f"{noun}s {', '.join(names[:-1])} and {names[-1]}"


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

"""CSV files as people and spreadsheets save them, read a row at a time."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from search_spaces import FieldError, InputError

_HEADER_SEARCH_LINES = 20


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).lower()


@dataclass(frozen=True)
class Row(Mapping[str, str]):
    """Cells by column name, however the header spells it."""

    sheet: "Sheet"
    line: int
    cells: list[str]

    def __getitem__(self, name: str) -> str:
        return self.cells[self.sheet.positions[column_key(name)]].strip()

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
            raise InputError(
                f"{self.sheet.name}, line {self.line}, column {error.field}: {error.reason}"
            ) from None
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

    def __iter__(self) -> Iterator[Row]:
        with _lines(self.path, self.name) as lines:
            reader = csv.reader(islice(lines, self.header_line, None), delimiter=self.delimiter)
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    cells += [""] * (len(self.header) - len(cells))
                    yield Row(self, self.header_line + reader.line_num, cells)


def open_sheet(path: Path, is_header: Callable[[Set[str]], bool], expected: str, name: str = "") -> Sheet:
    """The header is the first line whose `column_key`s pass `is_header`, as `expected` describes."""
    name = name or str(path)
    with _lines(path, name) as lines:
        for number, line in enumerate(islice(lines, _HEADER_SEARCH_LINES), 1):
            for delimiter in ",;\t":
                header = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
                positions = {column_key(cell): place for place, cell in enumerate(header)}
                if is_header(positions.keys()):
                    return Sheet(path, name, header, positions, delimiter, number)
    raise InputError(f"{name}: found no header with {expected}")


@contextmanager
def _lines(path: Path, name: str) -> Iterator[Iterator[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8: save it as UTF-8") from None
    except (OSError, csv.Error) as error:
        raise InputError(f"{name}: {getattr(error, 'strerror', error)}") from None

"""Tables as lines of text that fit a terminal. A shape or a name is never broken, so it can be copied."""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len

_GAP = "  "


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str]
    right: bool = False

    @property
    def cell_width(self) -> int:
        return max(map(cell_len, self.cells), default=0)

    @property
    def full_width(self) -> int:
        return max(cell_len(self.title), self.cell_width)

    @property
    def word_width(self) -> int:
        return max((cell_len(word) for text in (self.title, *self.cells) for word in text.split()), default=0)

    def padded(self, text: str, width: int) -> str:
        space = " " * (width - cell_len(text))
        return space + text if self.right else text + space


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """Broken at spaces only, with `indent` before each line after the first."""
    if len(text) <= width:
        return [text]
    return textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def table_lines(columns: Sequence[Column], room: int, below: Collection[str] = ()) -> Iterator[str]:
    """Where the table is wider than the room, the columns titled in `below` go under each row."""
    if _span([column.full_width for column in columns]) <= room:
        below = ()
    moved = [column for column in columns if column.title in below]
    kept = [column for column in columns if column.title not in below]
    widths = _widths(kept, room)
    yield from _row_lines(kept, widths, [column.title for column in kept])
    yield "-" * min(_span(widths), room)
    for place, cells in enumerate(zip(*(column.cells for column in kept), strict=True)):
        yield from _row_lines(kept, widths, cells)
        if details := _GAP.join(column.cells[place] for column in moved).strip():
            yield from wrapped(2 * _GAP + details, room, 2 * _GAP)


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _widths(columns: Sequence[Column], room: int) -> list[int]:
    """Titles wrap first. Then the widest column gives way, down to its longest word."""
    widths = [column.full_width for column in columns]
    if _span(widths) <= room:
        return widths
    least = [column.word_width for column in columns]
    widths = [max(column.cell_width, word) for column, word in zip(columns, least, strict=True)]
    while _span(widths) > room and widths != least:
        loose = (place for place, width in enumerate(widths) if width > least[place])
        widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def _row_lines(columns: Sequence[Column], widths: Sequence[int], cells: Sequence[str]) -> Iterator[str]:
    for pieces in zip_longest(*map(wrapped, cells, widths), fillvalue=""):
        yield _GAP.join(map(Column.padded, columns, pieces, widths)).rstrip()

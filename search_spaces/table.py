"""Tilings in bulk: one integer column for each knob."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

Tiling = dict[str, int]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
_Array = TypeVar("_Array", bound=NDArray[Any])


@overload
def ceil_div(a: int, b: int) -> int: ...
@overload
def ceil_div(a: _Array, b: NDArray[Any] | int) -> _Array: ...
@overload
def ceil_div(a: int, b: _Array) -> _Array: ...
def ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


@overload
def round_up(a: int, b: int) -> int: ...
@overload
def round_up(a: _Array, b: NDArray[Any] | int) -> _Array: ...
@overload
def round_up(a: int, b: _Array) -> _Array: ...
def round_up(a: Any, b: Any) -> Any:
    return -(-a // b) * b


def floor_pow2(values: ArrayLike) -> Ints:
    """Give the largest power of two that is no greater, and 1 below that."""
    powers: Ints = np.int64(1) << (np.frexp(np.maximum(values, 1.0))[1] - 1)
    return powers


def ragged_range(counts: Ints) -> tuple[Ints, Ints]:
    """Number the copies of things. Counts [2, 3] give owners [0, 0, 1, 1, 1] and places [0, 1, 0, 1, 2]."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def stacked(columns: list[Any], order: Literal["C", "F"] = "C") -> Ints:
    """Make a matrix with one line for each column. A single number is repeated along its line."""
    arrays = [(place, column) for place, column in enumerate(columns) if not isinstance(column, int)]
    if not arrays:
        return np.array(columns, dtype=np.int64)[:, None]
    length = next((len(column) for _, column in arrays if np.ndim(column)), 1)
    matrix = np.empty((len(columns), length), dtype=np.int64, order=order)
    if len(arrays) < len(columns):
        matrix.T[:] = [column if isinstance(column, int) else 0 for column in columns]
    for place, column in arrays:
        matrix[place] = column
    return matrix


def is_among(column: Ints, values: Sequence[int]) -> Bools:
    """Do what `np.isin` does, several times faster for a few values."""
    among: Bools = (column[..., None] == values).any(axis=-1)
    return among


class Code(IntEnum):
    """Named values of a column."""

    # Else numpy looks for this among the members, which takes longer than comparing a column with one.
    __array_ufunc__ = np.ndarray.__array_ufunc__


class Ranges(NamedTuple):
    """The least and the most that some columns may be."""

    names: tuple[str, ...]
    low: Ints
    high: Ints

    @classmethod
    def of(cls, limits: Mapping[str, tuple[int, int]]) -> "Ranges":
        low, high = np.array(list(limits.values()), dtype=np.int64).reshape(-1, 2).T
        return cls(tuple(limits), low[:, None], high[:, None])


class Table:
    """Columns read as attributes (`t.l1_m`). Scalars are spread over all rows. Never changed in place.

    All columns are held in one matrix, so that taking or joining rows is one call of numpy.
    """

    def __init__(self, columns: Mapping[str, ArrayLike]) -> None:
        self._places = {name: place for place, name in enumerate(columns)}
        self._values = stacked(list(columns.values()))

    @classmethod
    def of(cls, tilings: Sequence[Mapping[str, int]]) -> "Table":
        """Make a table of one or more tilings of one kernel."""
        return cls({name: [tiling[name] for tiling in tilings] for name in tilings[0]})

    @classmethod
    def join(cls, tables: Iterable["Table"]) -> "Table":
        """Put the tables' rows one after another, with the first table's columns."""
        first, *rest = tables
        parts = [first._values]
        for table in rest:
            alike = table._places == first._places
            parts.append(table._values if alike else table._values[[table._places[n] for n in first._places]])
        return first._holding(np.concatenate(parts, axis=1))

    def _holding(self, values: Ints) -> "Table":
        table = object.__new__(Table)
        table._places, table._values = self._places, values
        return table

    @cached_property
    def columns(self) -> dict[str, Ints]:
        return dict(zip(self._places, self._values, strict=True))

    def __getattr__(self, name: str) -> Ints:
        held = self.__dict__
        try:
            column: Ints = held["_values"][held["_places"][name]]
        except KeyError:
            raise AttributeError(name) from None
        held[name] = column
        return column

    def __len__(self) -> int:
        return int(self._values.shape[1])

    def __iter__(self) -> Iterator[Tiling]:
        return map(self.row, range(len(self)))

    def row(self, index: int) -> Tiling:
        return dict(zip(self._places, self._values[:, index].tolist(), strict=True))

    def take(self, rows: NDArray[Any] | Sequence[int] | slice) -> "Table":
        """Give the rows that an index array, a mask or a slice selects."""
        if isinstance(rows, slice):
            return self._holding(self._values[:, rows])
        rows = np.asarray(rows)
        return self._holding(self._values.take(rows.nonzero()[0] if rows.dtype == np.bool_ else rows, axis=1))

    def set(self, **columns: ArrayLike) -> "Table":
        """Give the table with these columns replaced or added."""
        if not columns.keys() <= self._places.keys():
            return Table({**self.columns, **columns})
        values = self._values.copy()
        for name, column in columns.items():
            values[self._places[name]] = column
        return self._holding(values)

    def spread(self, counts: Ints) -> tuple["Table", Ints]:
        """Give each row `counts` times, and each copy's number from 0."""
        owners, positions = ragged_range(np.maximum(counts, 0))
        return self.take(owners), positions

    def cross(self, **options: Sequence[int] | Ints) -> "Table":
        """Give each row with every combination of these values."""
        owners, *places = np.indices((len(self), *map(len, options.values()))).reshape(len(options) + 1, -1)
        chosen = zip(options.items(), places, strict=True)
        return self.take(owners).set(**{name: np.asarray(values)[place] for (name, values), place in chosen})

    def within(self, ranges: Ranges) -> Bools:
        """Say for each row whether the named columns are all in range."""
        values = self._values
        if tuple(self._places) != ranges.names:
            values = values[[self._places[name] for name in ranges.names]]
        inside: Bools = np.logical_and.reduce((values >= ranges.low) & (values <= ranges.high))
        return inside

    def matrix(self) -> Ints:
        """Give a row for each tiling and a column for each knob."""
        return self._values.T

    def distinct(self) -> "Table":
        """Keep the first of each set of equal rows, in order."""
        rows = np.ascontiguousarray(self.matrix())
        packed = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
        return self.take(np.sort(np.unique(packed, return_index=True)[1]))


class ScalarTable(Table):
    """One tiling whose columns are numpy scalars, on which a rule runs several times faster than on arrays.

    Every lookup checks its answer this way, so a rule must use only operations that take both.
    """

    def __init__(self, tiling: Mapping[str, int]) -> None:
        columns: dict[str, Any] = {name: np.int64(value) for name, value in tiling.items()}
        vars(self).update(columns, columns=columns)

    def __len__(self) -> int:
        return 1

    def set(self, **columns: Any) -> "ScalarTable":
        values: dict[str, Any] = {**self.columns, **columns}
        return ScalarTable(values)

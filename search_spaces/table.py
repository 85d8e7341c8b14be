"""Tilings in bulk: one integer column for each knob."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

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
    """The largest power of two that is no greater, and 1 below that."""
    powers: Ints = np.int64(1) << (np.frexp(np.maximum(values, 1))[1] - 1)
    return powers


def ragged_range(counts: Ints) -> tuple[Ints, Ints]:
    """For counts [2, 3]: owners [0, 0, 1, 1, 1] and positions [0, 1, 0, 1, 2]."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


class Table:
    """Columns read as attributes (`t.l1_m`). Scalars are spread over all rows. Never changed in place."""

    def __init__(self, columns: Mapping[str, ArrayLike]) -> None:
        arrays = {name: np.asarray(values, dtype=np.int64) for name, values in columns.items()}
        self._rows = next((len(array) for array in arrays.values() if array.ndim), 1)
        self.columns: dict[str, Ints] = {
            name: array if array.ndim else np.full(self._rows, array) for name, array in arrays.items()
        }

    @classmethod
    def of(cls, tilings: Sequence[Mapping[str, int]]) -> "Table":
        """From one or more tilings of one kernel."""
        return cls({name: [tiling[name] for tiling in tilings] for name in tilings[0]})

    @classmethod
    def join(cls, tables: Iterable["Table"]) -> "Table":
        parts = list(tables)
        return cls({name: np.concatenate([t.columns[name] for t in parts]) for name in parts[0].columns})

    def __getattr__(self, name: str) -> Ints:
        try:
            column: Ints = self.__dict__["columns"][name]
        except KeyError:
            raise AttributeError(name) from None
        return column

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[Tiling]:
        return map(self.row, range(self._rows))

    def row(self, index: int) -> Tiling:
        return {name: int(column[index]) for name, column in self.columns.items()}

    def take(self, rows: NDArray[Any] | slice) -> "Table":
        """The rows that an index array, a mask or a slice selects."""
        return Table({name: column[rows] for name, column in self.columns.items()})

    def set(self, **columns: ArrayLike) -> "Table":
        return Table({**self.columns, **columns})

    def spread(self, counts: Ints) -> tuple["Table", Ints]:
        """Each row `counts` times, and each copy's number from 0."""
        owners, positions = ragged_range(np.maximum(counts, 0))
        return self.take(owners), positions

    def cross(self, **options: Sequence[int] | Ints) -> "Table":
        """Each row with every combination of these values."""
        table = self
        for name, values in options.items():
            table, position = table.spread(np.full(len(table), len(values)))
            table = table.set(**{name: np.asarray(values)[position]})
        return table

    def matrix(self) -> Ints:
        return np.column_stack(list(self.columns.values()))

    def distinct(self) -> "Table":
        """The first of each set of equal rows, in order."""
        rows = self.matrix()
        packed = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
        return self.take(np.sort(np.unique(packed, return_index=True)[1]))


class ScalarTable(Table):
    """One tiling whose columns are numpy scalars, on which a rule runs several times faster than on arrays.

    Every lookup checks its answer this way, so a rule must use only operations that take both.
    """

    def __init__(self, tiling: Mapping[str, int]) -> None:
        columns: dict[str, Any] = {name: np.int64(value) for name, value in tiling.items()}
        vars(self).update(columns, columns=columns, _rows=1)

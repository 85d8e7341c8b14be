"""Tensors as the profiler writes them, and the product that three of them imply."""

import math
import re
from dataclasses import dataclass
from itertools import product, zip_longest

from search_spaces import FieldError
from search_spaces.values import shown

_DIMS = re.compile(r"(-?[0-9]{1,18}(,-?[0-9]{1,18})*)?")


class NotTunable(Exception):
    """A sound row that gives no problem. The message is the reason."""


@dataclass(frozen=True)
class Tensor:
    """An absent optional input has no `dims`."""

    dims: tuple[int, ...]
    dtype: str
    format: str

    @property
    def size(self) -> int:
        return math.prod(self.dims) if self.dims else 0

    @property
    def batch(self) -> int:
        return math.prod(self.dims[: -4 if self._is_fractal else -2])

    @property
    def rows(self) -> int:
        """Count the rows of an ND tensor over all of its leading dimensions."""
        return math.prod(self.dims[:-1])

    @property
    def flat(self) -> "Tensor":
        return self if self._is_fractal else Tensor((self.rows, self.dims[-1]), self.dtype, self.format)

    @property
    def sides(self) -> tuple[range, range]:
        """The rows and the columns that it may have. NZ storage rounds both up to whole fractals."""
        if self._is_fractal:
            across, down, rows, columns = self.dims[-4:]
            return _rounded_to(down, rows), _rounded_to(across, columns)
        rows, columns = (1, *self.dims)[-2:]
        return _rounded_to(rows, 1), _rounded_to(columns, 1)

    @property
    def _is_fractal(self) -> bool:
        return self.format == "nz" and len(self.dims) >= 4


@dataclass(frozen=True)
class Product:
    """One way to read A @ B = C, with the values that each side may have."""

    m: range
    n: range
    k: range
    trans_a: bool
    trans_b: bool


def parse_tensors(column: str, shapes: str, dtypes: str, formats: str) -> list[Tensor]:
    """`;` separates tensors and `,` dimensions. The profiler wraps the shapes in quotes of their own."""
    slots = (re.sub(r'["\s]', "", cell).upper().split(";") for cell in (shapes, dtypes, formats))
    tensors = []
    for dims, dtype, layout in zip_longest(*slots, fillvalue=""):
        if not _DIMS.fullmatch(dims):
            raise FieldError(column, f"{shown(shapes)} is not a list of shapes such as 512,1152;1152,64")
        sides = tuple(int(side) for side in dims.split(",") if side)
        tensors.append(Tensor(sides, dtype.removeprefix("DT_"), "nz" if "NZ" in layout else "nd"))
    return tensors


def products(a: Tensor, b: Tensor, c: Tensor) -> list[Product]:
    """Every choice of transposes under which the shapes agree, untransposed first."""
    found = []
    for trans_a, trans_b in product((False, True), repeat=2):
        m, a_k = a.sides[::-1] if trans_a else a.sides
        b_k, n = b.sides[::-1] if trans_b else b.sides
        sides = _common(m, c.sides[0]), _common(n, c.sides[1]), _common(a_k, b_k)
        if all(sides):
            found.append(Product(*sides, trans_a, trans_b))
    return found


def _rounded_to(count: int, unit: int) -> range:
    return range((count - 1) * unit + 1, count * unit + 1)


def _common(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))

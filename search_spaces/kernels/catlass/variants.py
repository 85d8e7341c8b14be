"""What a CATLASS kernel fixes at compile time, and the ways to launch what was compiled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from search_spaces.dtypes import FRACTAL_ROWS, NUMBERED
from search_spaces.kernel import Kernel
from search_spaces.kernels.catlass.space import vary_cores
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Table, Tiling

_SIDES = ("l1_m", "l1_n", "l1_k", "l0_k")
_SIDE_BITS = 48
_SIX_SIDES = 1 << 62
LONGEST_OF_SIX_SIDES = 255 * FRACTAL_ROWS
"""The longest side that a key can hold, in a kernel whose L0 tile may be narrower than its L1 tile."""
_SPLITS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24)


@dataclass(frozen=True, order=True)
class Variant:
    """One compiled kernel. The cores and the split of K are left for the launch to choose."""

    dtype: str
    bias: bool
    l1_m: int
    l1_n: int
    l1_k: int
    l0_k: int
    swizzle_offset: int
    swizzle_direction: int
    l0_sides: tuple[int, ...] = ()
    """`l0_m` and `l0_n`, where they are not the L1 tile's."""

    @classmethod
    def of(cls, p: Problem, tiling: Tiling) -> "Variant":
        m, n, k, l0_k = (tiling[side] for side in _SIDES)
        swizzle = tiling["swizzle_offset"], tiling["swizzle_direction"]
        l0_sides = tiling["l0_m"], tiling["l0_n"]
        return cls(p.dtype, p.bias, m, n, k, l0_k, *swizzle, () if l0_sides == (m, n) else l0_sides)

    @property
    def key(self) -> int:
        """Pack the fields into a tiling key: a key never changes, and no two variants share one.

        Four sides take 12 bits each. Six take 8 each, and set the key's highest bit.
        """
        sides = [*(getattr(self, side) for side in _SIDES), *self.l0_sides]
        key = NUMBERED.index(self.dtype) << 1 | self.bias
        for side in sides:
            key = key << _SIDE_BITS // len(sides) | side // FRACTAL_ROWS
        key = key << 9 | self.swizzle_offset << 1 | self.swizzle_direction
        return key | _SIX_SIDES if self.l0_sides else key

    @property
    def element_type(self) -> str:
        """Name the type and the bias: a tile that fits one of these can fail to compile for another."""
        return f"{self.dtype}_bias" if self.bias else self.dtype

    def serves(self, p: Problem) -> bool:
        return (self.dtype, self.bias) == (p.dtype, p.bias)

    def tiling(self, cores: int) -> Tiling:
        l0_m, l0_n = self.l0_sides or (self.l1_m, self.l1_n)
        return {
            **{side: getattr(self, side) for side in _SIDES[:3]},
            **{"l0_m": l0_m, "l0_n": l0_n, "l0_k": self.l0_k},
            **{"swizzle_offset": self.swizzle_offset, "swizzle_direction": self.swizzle_direction},
            **{"split_k": 1, "cores": cores},
        }


def launches(kernel: Kernel, p: Problem, soc: Soc, variants: Sequence[Variant]) -> Table:
    """Give the legal ways to launch the variants. Column `variant` says whose each is."""
    table = Table.of([v.tiling(soc.cube_cores) | {"variant": place} for place, v in enumerate(variants)])
    table = table.take(np.array([v.serves(p) for v in variants])).cross(split_k=_SPLITS)
    return kernel.keep_legal(p, soc, vary_cores(p, soc, kernel.keep_legal(p, soc, table)))

"""The model's best time for each size of output tile."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from api.dashboard.plots import Axis, Plane
from search_spaces import Table, Target, Tiling
from search_spaces.table import Floats, Ints

BANDS = (1.02, 1.05, 1.1, 1.25, 1.5, 2, 4)
"""Where one shade ends, as a multiple of the best time."""
_MARGIN = 1.2


@dataclass(frozen=True)
class Cell:
    m: int
    n: int
    tiling: Tiling
    time_us: float
    band: int


@dataclass(frozen=True)
class Landscape:
    plane: Plane
    cells: list[Cell]
    spans_m: dict[int, tuple[float, float]]
    spans_n: dict[int, tuple[float, float]]
    """For each size, where its cells start and how far they reach, in percent."""

    def holds(self, m: int, n: int) -> bool:
        return bool(0 <= self.plane.y.percent(m) <= 100 and 0 <= self.plane.x.percent(n) <= 100)


def landscape(target: Target, table: Table, times: Floats) -> Landscape:
    """From legal tilings and their predicted times."""
    s = target.schedule(table)
    order = np.argsort(times, kind="stable")
    firsts = order[np.unique(np.column_stack([s.l0_m, s.l0_n])[order], axis=0, return_index=True)[1]]
    best_us = times.min()
    cells = [
        Cell(
            int(s.l0_m[i]),
            int(s.l0_n[i]),
            table.row(i),
            float(times[i]),
            bisect_left(BANDS, times[i] / best_us),
        )
        for i in firsts
    ]
    (x, spans_n), (y, spans_m) = _spans(s.l0_n, upward=False), _spans(s.l0_m, upward=True)
    return Landscape(Plane(x, y), cells, spans_m, spans_n)


def _spans(sizes: Ints, *, upward: bool) -> tuple[Axis, dict[int, tuple[float, float]]]:
    """A logarithmic axis on which each size reaches halfway to its neighbours."""
    values = np.unique(sizes)
    middles = np.sqrt(values[1:] * values[:-1])
    edges = np.hstack([values[0] / _MARGIN, middles, values[-1] * _MARGIN])
    ticks = values if len(values) <= 6 else values[values & (values - 1) == 0]
    axis = Axis(edges[0], edges[-1], tuple(ticks.tolist()))
    axis = axis.upward() if upward else axis
    at = axis.percent(edges).round(2).tolist()
    return axis, {int(v): (min(at[i], at[i + 1]), abs(at[i + 1] - at[i])) for i, v in enumerate(values)}

"""Axes and clouds of points for plots drawn as SVG. Positions are percentages, so text keeps its size."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from search_spaces.table import Floats

_COLUMNS, _ROWS = 160, 80


@dataclass(frozen=True)
class Axis:
    """`low` and `high` are at 0% and 100%, so a vertical axis has its greater value as `low`."""

    low: float
    high: float
    ticks: tuple[float, ...]
    is_log: bool = True

    @classmethod
    def log(cls, least: float, most: float) -> "Axis":
        low, high = least / 1.3, most * 1.3
        decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        steps: tuple[float, ...] = (1, 2, 5) if high / low < 200 else (1,)
        if high / low < 5:
            steps = (1, 1.2, 1.5, 2, 3, 4, 5, 6, 8)
        ticks = [tick for decade in decades for step in steps if low <= (tick := step * 10.0**decade) <= high]
        return cls(low, high, tuple(ticks[:: len(ticks) // 7 + 1]))

    @classmethod
    def counting(cls, count: int) -> "Axis":
        """From 1 to `count`."""
        step = next(s * 10**power for power in range(20) for s in (1, 2, 5) if s * 10**power * 8 >= count)
        margin = 0.5 + count / 100
        return cls(1 - margin, count + margin, tuple(range(step, count + 1, step)), is_log=False)

    def upward(self) -> "Axis":
        return Axis(self.high, self.low, self.ticks, self.is_log)

    def percent(self, values: Any) -> Any:
        if self.is_log:
            return np.log(values / self.low) * (100 / math.log(self.high / self.low))
        return (values - self.low) * (100 / (self.high - self.low))

    def at(self, value: float) -> str:
        return f"{self.percent(value):.2f}%"


@dataclass(frozen=True)
class Plane:
    x: Axis
    y: Axis

    def line(self, xs: Any, ys: Any) -> str:
        """The points of a polyline in a 100 by 100 box."""
        pairs = zip(self.x.percent(np.asarray(xs)), self.y.percent(np.asarray(ys)), strict=True)
        return " ".join(f"{x:.2f},{y:.2f}" for x, y in pairs)

    def cloud(self, xs: Floats, ys: Floats) -> str:
        """A path with a dot for each cell of a fine grid that holds a point, so its size has a bound."""
        column, row = (
            np.rint(axis.percent(values.astype(np.float32)) * (cells / 100)).astype(np.int32)
            for axis, values, cells in ((self.x, xs, _COLUMNS), (self.y, ys, _ROWS))
        )
        taken = np.zeros(len(_DOTS), np.bool_)
        taken[row * (_COLUMNS + 1) + column] = True
        return "".join(_DOTS[taken].tolist())


_DOTS = np.array(
    [
        f"M{100 * column / _COLUMNS:.3g} {100 * row / _ROWS:.3g}h0"
        for row in range(_ROWS + 1)
        for column in range(_COLUMNS + 1)
    ],
    dtype=object,
)

"""What a lookup gives."""

from __future__ import annotations

from dataclasses import dataclass


class Refused(ValueError):
    """No kernel of that name or family takes the problem."""


@dataclass(frozen=True)
class Answer:
    """`source` is `measured`; `neighbour` or `model`, with predicted times; or `range` or `fallback`.

    A `range` is a tiling that the model finds good for a stretch of M. Its time, if it has one, is predicted.
    """

    kernel: str
    tiling: dict[str, int] | None
    """None means: keep the tiling that the kernel has without Tilewright."""
    source: str
    time_us: float | None = None
    stock_us: float | None = None
    stale: bool = False

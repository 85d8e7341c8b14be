"""A roofline in units of each problem's own peak, so that all types and chips lie under one roof."""

from collections.abc import Sequence
from dataclasses import dataclass

from api.dashboard.plots import Axis, Plane
from api.dashboard.view import Selection
from db.browsing import UsedAnswer


@dataclass(frozen=True)
class Roofline:
    """Across: arithmetic intensity over that of the ridge. Up: the share of the cubes' peak."""

    plane: Plane
    roof: str
    clouds: dict[str, str]
    """Every problem of the view, under `measured` or `predicted`."""
    marks: list[tuple[float, UsedAnswer]]
    """The rows of this page, each with its intensity."""


def roofline(selection: Selection, page: Sequence[UsedAnswer]) -> Roofline:
    peak_us = selection["peak_us"]
    intensity, share = peak_us / selection["memory_us"], peak_us / selection["time_us"]
    x = Axis.log(min(intensity.min(), 0.3), max(intensity.max(), 3))
    y = Axis.log(min(share.min(), x.low), max(share.max(), 1.2))
    plane = Plane(x, y.upward())
    kinds = {"predicted": ~selection.measured, "measured": selection.measured}
    return Roofline(
        plane,
        roof=plane.line([x.low, 1, x.high], [x.low, 1, 1]),
        clouds={
            kind: plane.cloud(intensity.compress(rows), share.compress(rows)) for kind, rows in kinds.items()
        },
        marks=[(_intensity(used), used) for used in reversed(page)],
    )


def _intensity(used: UsedAnswer) -> float:
    target = used.answer.target
    return target.soc.peak_us(target.problem) / target.soc.memory_us(target.problem)

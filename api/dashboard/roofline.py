"""A roofline in units of each problem's own peak, so that all types and chips lie under one roof."""

from collections.abc import Sequence
from dataclasses import dataclass

from api.dashboard.limits import limits_us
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
    """The rows of this page, each with its intensity. Measured ones come last, so that none is covered."""


def roofline(selection: Selection, page: Sequence[UsedAnswer]) -> Roofline | None:
    """Lay out the rows whose chip has known rates, if there are any."""
    columns = [selection["peak_us"], selection["memory_us"], selection["time_us"], selection.measured]
    if not (known := columns[0] > 0).all():
        columns = [column.compress(known) for column in columns]
    peak_us, memory_us, time_us, measured = columns
    if not len(peak_us):
        return None
    intensity, share = peak_us / memory_us, peak_us / time_us
    x = Axis.log(min(intensity.min(), 0.3), max(intensity.max(), 3))
    y = Axis.log(min(share.min(), x.low), max(share.max(), 1.2))
    plane = Plane(x, y.upward())
    kinds = {"predicted": ~measured, "measured": measured}
    in_drawing_order = sorted(page, key=lambda used: used.answer.source == "measured")
    return Roofline(
        plane,
        roof=plane.line([x.low, 1, x.high], [x.low, 1, 1]),
        clouds={
            kind: plane.cloud(intensity.compress(rows), share.compress(rows)) for kind, rows in kinds.items()
        },
        marks=[(at, used) for used in in_drawing_order if (at := _intensity(used))],
    )


def _intensity(used: UsedAnswer) -> float:
    target = used.answer.target
    peak_us, memory_us = limits_us(target.soc, target.problem)
    return peak_us and peak_us / memory_us

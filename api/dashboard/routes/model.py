"""Predicted against measured, so that users know how far to trust the model."""

from itertools import groupby

import numpy as np
from fastapi import Request, Response

from api.dashboard.accuracy import FEWEST_FOR_A_PICK, MOST_PROBLEMS, Comparison, compare, score
from api.dashboard.pages import SLOW_PAGE, page_router, render
from api.dashboard.plots import Axis, Plane
from api.http.context import AppContext
from db import browsing
from tuner.cost_model.calibrated import Models

router = page_router()
_MOST_TIMINGS = 10_000
_WORST = 8


@router.get("/model", dependencies=SLOW_PAGE)
def model(request: Request, context: AppContext) -> Response:
    models = Models.load(context.db)
    with context.db.read() as connection:
        comparisons = compare(browsing.latest_timings(connection, _MOST_TIMINGS), models)
    if not comparisons:
        return render(request, "model.html", overall=None)
    measured = np.concatenate([each.measured_us for each in comparisons])
    predicted = np.concatenate([each.predicted_us for each in comparisons])
    axis = Axis.log(min(measured.min(), predicted.min()), max(measured.max(), predicted.max()))
    plane = Plane(axis, axis.upward())
    groups = groupby(sorted(comparisons, key=_soc_and_kernel), _soc_and_kernel)
    return render(
        request,
        "model.html",
        overall=score(comparisons),
        scores={key: score(list(group)) for key, group in groups},
        worst=sorted(comparisons, key=lambda each: -each.worst_miss)[:_WORST],
        plane=plane,
        cloud=plane.cloud(measured, predicted),
        calibrated=models.calibrated,
        limits={"timings": _MOST_TIMINGS, "problems": MOST_PROBLEMS, "pick": FEWEST_FOR_A_PICK},
    )


def _soc_and_kernel(comparison: Comparison) -> tuple[str, str]:
    return comparison.target.soc.name, comparison.target.kernel.name

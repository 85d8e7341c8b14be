"""One problem: its best tiling, why it is the best, and every trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from fastapi import Request, Response

from api.dashboard.anatomy import anatomy
from api.dashboard.landscape import BANDS, Landscape, landscape
from api.dashboard.links import parse_targets
from api.dashboard.pages import SLOW_PAGE, Paging, in_model_process, page_router, render
from api.dashboard.plots import Axis, Plane
from api.http.context import AppContext
from db import Measurement, browsing, measurements
from search_spaces import KERNELS, Target
from tuner.answers import Resolver
from tuner.answers.evidence import Key, key_of
from tuner.answers.stored import may_serve
from tuner.cost_model import CostModel, shortlist

router = page_router()
_PAGE_TRIALS = 500


@dataclass(frozen=True)
class Progress:
    """Measured times by trial, and the best so far."""

    plane: Plane
    timed: str
    failed: str
    best_so_far: str


@router.get("/problem", dependencies=SLOW_PAGE)
def problem(request: Request, context: AppContext) -> Response:
    targets = parse_targets(request.query_params)
    resolver = Resolver.load(context.db, targets[0].soc, targets[0].problem)
    answer = resolver.resolve(targets)
    target = answer.target
    model = resolver.models.for_soc(target.soc)
    with context.db.read() as connection:
        rivals = browsing.of_problem(connection, target.soc, target.problem, target.l2)
        tried = browsing.kernels_tried(connection, target.soc, target.problem)
        trials = measurements.of_target(connection, target)
    rivals = [
        r for r in rivals if may_serve(r.answer.target, r.answer.tiling, resolver.failed.of(r.answer.target))
    ]
    answered = {rival.answer.target.kernel.name for rival in rivals}
    paging = Paging.parse(request.query_params, _PAGE_TRIALS, len(trials))
    return render(
        request,
        "problem.html",
        answer=answer,
        target=target,
        rivals=rivals,
        unanswered=[replace(target, kernel=KERNELS[name]) for name in tried if name not in answered],
        best=anatomy(model, target, answer.tiling),
        stock=anatomy(model, target, target.stock()),
        landscape=_landscape(request, model, target, resolver.failed.of(target))
        if target.has_model
        else None,
        bands=BANDS,
        trials=trials[paging.start : paging.stop],
        failures=sum(trial.time_us is None for trial in trials),
        paging=paging,
        progress=_progress(trials),
    )


def _landscape(request: Request, model: CostModel, target: Target, failed: frozenset[Key]) -> Landscape:
    candidates, times_us = in_model_process(request, partial(shortlist, model, target))
    if failed:
        kept = np.array([key_of(tiling) not in failed for tiling in candidates])
        candidates, times_us = candidates.take(kept), times_us[kept]
    return landscape(target, candidates, times_us)


def _progress(trials: Sequence[Measurement]) -> Progress | None:
    times = np.array([trial.time_us or np.inf for trial in trials])
    numbers, timed = np.arange(1.0, len(trials) + 1), np.isfinite(times)
    if not timed.any():
        return None
    y = Axis.log(times.min(), times[timed].max())
    plane = Plane(Axis.counting(len(trials)), y.upward())
    records = np.flatnonzero(times < np.minimum.accumulate(np.append(np.inf, times[:-1])))
    steps = np.append(np.repeat(numbers[records], 2)[1:], len(trials))
    return Progress(
        plane,
        timed=plane.cloud(numbers[timed], times[timed]),
        failed=plane.cloud(numbers[~timed], np.full_like(numbers[~timed], y.high)),
        best_so_far=plane.line(steps, np.repeat(times[records], 2)),
    )

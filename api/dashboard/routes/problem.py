"""One problem: its best tiling, why it is the best, and every trial."""

from dataclasses import replace
from functools import partial

import numpy as np
from fastapi import Request, Response

from api.dashboard.anatomy import anatomy, native_text
from api.dashboard.landscape import BANDS, Landscape, landscape
from api.dashboard.links import parse_targets
from api.dashboard.outdated import is_outdated
from api.dashboard.pages import SLOW_PAGE, Paging, in_model_process, page_router, render, resolve
from api.dashboard.trials import judged, progress
from api.http.context import AppContext
from db import browsing
from search_spaces import KERNELS, Target
from tuner.answers import Resolver
from tuner.answers.evidence import Key, Results, key_of
from tuner.answers.stored import may_serve
from tuner.cost_model import CostModel, shortlist

router = page_router()
_PAGE_TRIALS = 500


@router.get("/problem", dependencies=SLOW_PAGE)
def problem(request: Request, context: AppContext) -> Response:
    targets = parse_targets(request.query_params)
    resolver = Resolver.load(context.db, targets[0].soc, targets[0].problem)
    answer = resolve(request, resolver, targets)
    target = answer.target
    model = resolver.models.for_soc(target.soc)
    with context.db.read() as connection:
        rivals = browsing.of_problem(connection, target.soc, target.problem, target.l2)
        tried = browsing.kernels_tried(connection, target.soc, target.problem)
        results = Results.read(connection, target)
    trials = judged(answer, results)
    rivals = [
        r for r in rivals if may_serve(r.answer.target, r.answer.tiling, resolver.failed.of(r.answer.target))
    ]
    rivals.sort(key=lambda rival: is_outdated(resolver.models, rival.answer))
    answered = {rival.answer.target.kernel.name for rival in rivals}
    paging = Paging.parse(request.query_params, _PAGE_TRIALS, len(trials))
    return render(
        request,
        "problem.html",
        answer=answer,
        target=target,
        rivals=rivals,
        is_outdated=partial(is_outdated, resolver.models),
        unanswered=[replace(target, kernel=KERNELS[name]) for name in tried if name not in answered],
        best=anatomy(model, target, answer.tiling),
        native=native_text(target, answer.tiling),
        stock=anatomy(model, target, target.stock()),
        landscape=_landscape(request, model, target, resolver.failed.of(target))
        if target.has_model
        else None,
        bands=BANDS,
        trials=trials[paging.start : paging.stop],
        failures=sum(trial.row.time_us is None for trial in trials),
        paging=paging,
        progress=progress(trials),
    )


def _landscape(request: Request, model: CostModel, target: Target, failed: frozenset[Key]) -> Landscape:
    candidates, times_us = in_model_process(request, partial(shortlist, model, target))
    if failed:
        kept = np.array([key_of(tiling) not in failed for tiling in candidates])
        candidates, times_us = candidates.take(kept), times_us[kept]
    return landscape(target, candidates, times_us)

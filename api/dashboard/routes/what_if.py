"""Any shape and any tiling: the prediction, or the rules that it breaks."""

from collections.abc import Mapping
from functools import partial

from fastapi import Request, Response

from api.dashboard.anatomy import anatomy
from api.dashboard.links import parse_soc, parse_targets, target_query
from api.dashboard.pages import SLOW_PAGE, in_model_process, page_router, render
from api.http.context import AppContext
from db import Database
from search_spaces import KERNELS, InputError
from search_spaces.problem import CHOICES
from tuner.answers import Resolver
from tuner.answers.evidence import key_of
from tuner.answers.prediction import predicted_answer, rated_answer

router = page_router()
_CHOICES = {name: list(dict.fromkeys(spellings.values())) for name, spellings in CHOICES.items()}


@router.get("/what-if", dependencies=SLOW_PAGE)
def what_if(request: Request, context: AppContext) -> Response:
    asked = _example(request.app.state.answer_table.current().socs) | dict(request.query_params)
    try:
        found = _evaluate(request, context.db, asked)
    except InputError as error:
        return render(request, "what_if.html", 422, asked=asked, choices=_CHOICES, error=str(error))
    return render(request, "what_if.html", 200, asked=asked, choices=_CHOICES, error="", **found)


def _example(stored_socs: list[str]) -> dict[str, str]:
    """What the page opens with: the commonest SoC, and the first family that runs on it."""
    soc = parse_soc(stored_socs[0] if stored_socs else "Ascend910B3")
    family = next(kernel.family for kernel in KERNELS.values() if soc.arch in kernel.archs)
    return {"soc": soc.key, "shape": "1024x4096x4096", "kernel": family}


def _evaluate(request: Request, db: Database, asked: Mapping[str, str]) -> dict[str, object]:
    """Judge the given knobs. With none given, the tiling is the answer that a lookup gives."""
    targets = parse_targets(asked)
    resolver = Resolver.load(db, targets[0].soc, targets[0].problem)
    best = resolver.ready(targets) or in_model_process(request, resolver.miss(targets).solve)
    target, model = best.target, resolver.models.for_soc(best.target.soc)
    failed = resolver.failed.of(target)
    if best.source == "measured" and target.has_model:
        # This page compares predictions, so the measured winner is shown at its predicted time.
        work = (
            partial(rated_answer, model, target, best.tiling)
            if best.tiling
            else partial(predicted_answer, model, target, failed)
        )
        best = in_model_process(request, work)
    tiling = best.tiling or {}
    if any(name in asked for name in target.kernel.knob_names):
        tiling = target.kernel.parse_tiling(target.problem, target.soc, asked)
    violations = target.violations(tiling)
    if key_of(tiling) in failed:
        violations["FAILED"] = "a tiling has not failed on a device, as this one has"
    return {
        "target": target,
        "fixed": target_query(target),
        "best": best,
        "tiling": tiling,
        "violations": violations,
        "tried": None if violations else anatomy(model, target, tiling),
    }

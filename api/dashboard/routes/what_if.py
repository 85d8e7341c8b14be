"""Any shape and any tiling: the prediction, or the rules that it breaks."""

from collections.abc import Mapping
from functools import partial

from fastapi import Request, Response

from api.context import AppContext
from api.dashboard.anatomy import anatomy
from api.dashboard.links import parse_soc, parse_targets, target_query
from api.dashboard.pages import in_model_process, page_router, render
from db import Database
from search_spaces import KERNELS, InputError
from search_spaces.problem import CHOICES
from tuner.predictions import Models, predicted_answer

router = page_router()
_CHOICES = {name: list(dict.fromkeys(spellings.values())) for name, spellings in CHOICES.items()}


@router.get("/what-if")
def what_if(request: Request, context: AppContext) -> Response:
    asked = _example(request.app.state.follower.current().socs) | dict(request.query_params)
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
    """With no knob given, the tiling is the model's best."""
    targets = parse_targets(asked)
    model = Models.load(db).for_soc(targets[0].soc)
    answers = [in_model_process(request, partial(predicted_answer, model, target)) for target in targets]
    best = min(answers, key=lambda answer: answer.rank)
    target, tiling = best.target, best.tiling or {}
    if any(name in asked for name in target.kernel.knob_names):
        tiling = target.kernel.parse_tiling(target.problem, target.soc, asked)
    return {
        "target": target,
        "fixed": target_query(target),
        "best": best,
        "tiling": tiling,
        "violations": target.violations(tiling),
        "tried": anatomy(model, target, tiling),
    }

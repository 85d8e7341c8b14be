"""Any shape and any tiling: the prediction, or the rules that it breaks."""

from collections.abc import Mapping

from fastapi import Request, Response

from api.context import AppContext
from api.dashboard.anatomy import anatomy
from api.dashboard.links import parse_targets, target_query
from api.dashboard.pages import page_router, render
from db import Database
from search_spaces import InputError
from search_spaces.problem import CHOICES
from search_spaces.registry import DEFAULT_FAMILY
from tuner.predictions import Models, predicted_answer

router = page_router()
_EXAMPLE = {"soc": "Ascend910B3", "shape": "1024x4096x4096", "kernel": DEFAULT_FAMILY}
_CHOICES = {name: list(dict.fromkeys(spellings.values())) for name, spellings in CHOICES.items()}


@router.get("/what-if")
def what_if(request: Request, context: AppContext) -> Response:
    stored = request.app.state.follower.current().socs
    asked = _EXAMPLE | ({"soc": stored[0]} if stored else {}) | dict(request.query_params)
    try:
        found = _evaluate(context.db, asked)
    except InputError as error:
        return render(request, "what_if.html", 422, asked=asked, choices=_CHOICES, error=str(error))
    return render(request, "what_if.html", 200, asked=asked, choices=_CHOICES, error="", **found)


def _evaluate(db: Database, asked: Mapping[str, str]) -> dict[str, object]:
    """With no knob given, the tiling is the model's best."""
    targets = parse_targets(asked)
    model = Models.load(db).for_soc(targets[0].soc)
    best = min((predicted_answer(model, target) for target in targets), key=lambda answer: answer.rank)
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

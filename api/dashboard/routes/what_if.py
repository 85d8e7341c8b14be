"""Any shape and any tiling: the prediction, or the rules that it breaks."""

from collections.abc import Mapping
from functools import partial

from fastapi import Request, Response

from api.dashboard.anatomy import anatomy, native_text
from api.dashboard.knob_form import KnobForm
from api.dashboard.labels import error_text
from api.dashboard.links import parse_soc, parse_targets, target_query
from api.dashboard.pages import SLOW_PAGE, in_model_process, page_router, render, resolve
from api.http.context import AppContext
from db import Answer, Database
from search_spaces import KERNELS, InputError, kernels_named
from search_spaces.problem import CHOICES, FIELDS
from search_spaces.registry import DEFAULT_FAMILY
from tuner.answers import Resolver
from tuner.answers.evidence import key_of
from tuner.answers.prediction import predicted_answer, rated_answer

router = page_router()
_OF_THE_PROBLEM = {"soc", "shape", "kernel", "l2", "active_groups", *FIELDS}
_CHOICES = {name: list(dict.fromkeys(spellings.values())) for name, spellings in CHOICES.items()}


@router.get("/what-if", dependencies=SLOW_PAGE)
def what_if(request: Request, context: AppContext) -> Response:
    asked = _example(request.app.state.answer_table.current().socs) | dict(request.query_params)
    without_knobs = {name: value for name, value in asked.items() if name in _OF_THE_PROBLEM}
    page = partial(
        render, request, "what_if.html", asked=asked, without_knobs=without_knobs, choices=_CHOICES
    )
    try:
        return page(200, error="", **_evaluate(request, context.db, asked))
    except InputError as error:
        return page(422, error=error_text(error), knobs=KnobForm.sent(asked, KERNELS.get(asked["kernel"])))


def _example(stored_socs: list[str]) -> dict[str, str]:
    """Give what the page opens with: the commonest NPU, and the first family that runs on it."""
    soc = next(soc for soc in map(parse_soc, [*stored_socs, "Ascend910B3"]) if soc.is_npu)
    family = next(kernel.family for kernel in KERNELS.values() if soc.arch in kernel.archs)
    return {"soc": soc.key, "shape": "1024x4096x4096", "kernel": family}


def _evaluate(request: Request, db: Database, asked: Mapping[str, str]) -> dict[str, object]:
    """Judge the user's knobs. With none, the tiling is the answer that a lookup gives."""
    knobs = KnobForm.sent(asked)
    # The user's knobs keep their kernel, whichever of its family would now be the best.
    kept = knobs if knobs and knobs.is_users else None
    if kept and kept.kernel not in kernels_named(asked["kernel"] or DEFAULT_FAMILY):
        kept = None
    targets = parse_targets({**asked, "kernel": kept.kernel.name} if kept else asked)
    resolver = Resolver.load(db, targets[0].soc, targets[0].problem)
    served = resolve(request, resolver, targets)
    best = _as_predicted(request, resolver, served)
    target = best.target
    if knobs is None and (linked := KnobForm.sent(asked, target.kernel)) and linked.is_users:
        kept = linked
    tiling = kept.tiling(target) if kept else best.tiling or {}
    violations = target.violations(tiling)
    has_failed = key_of(tiling) in resolver.failed.of(target)
    model = resolver.models.for_soc(target.soc)
    return {
        "target": target,
        "fixed": target_query(target),
        "best": best,
        "tiling": tiling,
        "knobs": KnobForm.filled(target.kernel, tiling, is_own=kept is not None),
        "violations": violations,
        "has_failed": has_failed,
        "measured": served if served.source == "measured" and served.tiling == tiling else None,
        "tried": None if has_failed else anatomy(model, target, tiling),
        "native": native_text(target, tiling),
    }


def _as_predicted(request: Request, resolver: Resolver, best: Answer) -> Answer:
    """Give a measured answer its predicted time, since this page compares predictions."""
    target, model = best.target, resolver.models.for_soc(best.target.soc)
    if best.source != "measured" or not target.has_model:
        return best
    if best.tiling:
        return in_model_process(request, partial(rated_answer, model, target, best.tiling))
    return in_model_process(request, partial(predicted_answer, model, target, resolver.failed.of(target)))

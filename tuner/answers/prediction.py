"""Answers from the model. Nothing else asks it for its best, so nothing else can hand out a failed tiling."""

from collections.abc import Set

from db import Answer
from db.answers import NO_TIME
from search_spaces import Refused, Table, Target, Tiling
from tuner.answers.evidence import Key, key_of
from tuner.cost_model import CostModel, shortlist
from tuner.cost_model.optimum import best_tiling

NONE_FAILED: frozenset[Key] = frozenset()


def predicted_answer(model: CostModel, target: Target, failed: Set[Key] = NONE_FAILED) -> Answer:
    """Give the model's best among the tilings that have not failed. Raises `Refused` if none is left.

    A kernel with no model gets its most ordinary legal tiling, with no time.
    """
    if not target.has_model:
        ordinary = target.kernel.ordinary_tilings(target.problem, target.soc)
        return Answer(
            target, _first_unfailed(target, target.keep_legal(ordinary), failed), "fallback", NO_TIME, None
        )
    tiling, time_us = best_tiling(model, target)
    if key_of(tiling) in failed:
        return rated_answer(model, target, _first_unfailed(target, shortlist(model, target)[0], failed))
    return rated_answer(model, target, tiling, time_us)


def storable_prediction(model: CostModel, target: Target, failed: Set[Key]) -> Answer | None:
    """Give the predicted answer, or None where the kernel has no model or no longer has any answer."""
    if not target.has_model or target.kernel.refusal(target.problem, target.soc):
        return None
    try:
        return predicted_answer(model, target, failed)
    except Refused:
        return None


def rated_answer(model: CostModel, target: Target, tiling: Tiling, time_us: float | None = None) -> Answer:
    """Give a legal tiling as a predicted answer. `time_us` spares a prediction that is at hand."""
    time_us = time_us or model.predict_one(target, tiling)
    return Answer(target, tiling, "model", time_us, predicted_stock_us(model, target), model=model.version)


def predicted_stock_us(model: CostModel, target: Target) -> float | None:
    stock = target.stock()
    return None if stock is None or target.violations(stock) else model.predict_one(target, stock)


def _first_unfailed(target: Target, tilings: Table, failed: Set[Key]) -> Tiling:
    for tiling in tilings:
        if key_of(tiling) not in failed:
            return tiling
    raise Refused(
        "kernel", f"{target.kernel.name}: every tiling that it offers here is illegal or has failed"
    )

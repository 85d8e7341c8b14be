"""Answers from the model. Nothing else asks it for its best, so nothing else can hand out a failed tiling."""

from collections.abc import Set
from dataclasses import replace

from db import Answer
from db.answers import NO_TIME
from search_spaces import Refused, Table, Target, Tiling
from tuner.answers.evidence import Key, key_of
from tuner.cost_model import CostModel, shortlist
from tuner.cost_model.optimum import Optimum, expected_stock, optimum

NONE_FAILED: frozenset[Key] = frozenset()
UNCERTAIN_GAIN = 0.05
"""A predicted gain under this share is within what the model can tell apart."""
ESTIMATED_STOCK = "The stock time is an estimate: closed code may choose another operator."


def predicted_answer(model: CostModel, target: Target, failed: Set[Key] = NONE_FAILED) -> Answer:
    """Give the model's best among the tilings that have not failed. Raises `Refused` if none is left.

    A kernel with no model gets its most ordinary legal tiling, with no time.
    """
    if not target.has_model:
        ordinary = target.kernel.ordinary_tilings(target.problem, target.soc)
        return Answer(
            target, _first_unfailed(target, target.keep_legal(ordinary), failed), "fallback", NO_TIME, None
        )
    best = optimum(model, target)
    if key_of(best.tiling) in failed:
        return rated_answer(model, target, _first_unfailed(target, shortlist(model, target)[0], failed))
    answer = _answer(model, target, best.tiling, best.time_us, best.stock_us)
    return replace(answer, note=" ".join(filter(None, (_doubt(model, target, best), answer.note))))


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
    return _answer(model, target, tiling, time_us, predicted_stock_us(model, target))


def predicted_stock_us(model: CostModel, target: Target) -> float | None:
    """Give the predicted time of the stock tiling, or of the one that CANN is expected to choose."""
    stock = expected_stock(target)
    return None if stock is None else model.predict_one(target, stock)


def _answer(
    model: CostModel, target: Target, tiling: Tiling, time_us: float, stock_us: float | None
) -> Answer:
    low_us, high_us = model.interval(target, time_us)
    is_estimate = (
        stock_us
        and not target.stock()
        and target.kernel.estimated_stock(target.problem, target.soc).uncertain
    )
    note = ESTIMATED_STOCK if is_estimate else ""
    return Answer(
        target,
        tiling,
        "model",
        time_us,
        stock_us,
        model=model.version,
        note=note,
        low_us=low_us,
        high_us=high_us,
    )


def _doubt(model: CostModel, target: Target, best: Optimum) -> str:
    """Say why the predicted gain may not be real, or give an empty text."""
    if model.margin(target):
        return f"The gain is uncertain: the model has seen no timing of {target.kernel.name}."
    if best.stock_us and best.time_us < best.stock_us < best.time_us * (1 + UNCERTAIN_GAIN):
        return "The gain is uncertain: the lead over the stock tiling is within the model's error."
    return ""


def _first_unfailed(target: Target, tilings: Table, failed: Set[Key]) -> Tiling:
    for tiling in tilings:
        if key_of(tiling) not in failed:
            return tiling
    raise Refused(
        "kernel", f"{target.kernel.name}: every tiling that it offers here is illegal or has failed"
    )

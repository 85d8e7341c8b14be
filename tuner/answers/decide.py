"""Picks a target's answer from its measurements and the model. Equal evidence gives equal answers."""

from dataclasses import replace

from db import Answer
from search_spaces import Target
from tuner.answers.evidence import Comparable, Results, key_of
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel

FAR_BEHIND = 2.0
"""A tiling that takes this many times the model's best is behind it by more than the model errs."""
PASSED_OVER = "The fastest measured tiling"
"""How the note starts that says why a measurement is not the answer."""


def decide(target: Target, results: Results, model: CostModel) -> Answer | None:
    """Give the fastest measured tiling, or the model's best where that one is plainly poor.

    None means that no measurement can serve, which leaves the target to the model.
    """
    times = None if target.kernel.refusal(target.problem, target.soc) else results.comparable(target)
    if times is None:
        return None
    stock = times.timed.get(key_of(target.stock()))
    best = min(
        times.timed.values(), key=lambda each: (each.time_us, each is not stock, key_of(each.tiling) or ())
    )
    toolchain = times.conditions.toolchain
    winner = Answer(
        replace(target, problem=times.conditions.problem),
        best.tiling,
        "measured",
        best.time_us,
        stock.time_us if stock else None,
        stale=results.toolchain.is_stale(toolchain),
        toolchain=toolchain,
    )
    return _model_instead(winner, times, results, model) or winner


def _model_instead(winner: Answer, times: Comparable, results: Results, model: CostModel) -> Answer | None:
    """Give the model's best if nothing sensible was timed, and model and device agree the winner is slow."""
    target = winner.target
    if winner.tiling is None or winner.stock_us is not None or not target.has_model:
        return None
    if winner.time_us <= FAR_BEHIND * target.soc.peak_us(target.problem):
        return None
    best = predicted_answer(model, target, results.failed)
    predicted_us = model.predict_one(target, winner.tiling)
    if key_of(best.tiling) in times.timed or min(winner.time_us, predicted_us) <= FAR_BEHIND * best.time_us:
        return None
    note = (
        f"{PASSED_OVER} of {target.kernel.name} took {winner.time_us:,.1f} us, the model also "
        "rates it far behind its own best, and the stock tiling was not measured. "
        "So the model's best is served."
    )
    return replace(best, note=" ".join(filter(None, (note, best.note))))

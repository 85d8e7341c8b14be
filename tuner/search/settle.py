"""Turns the measurements of a target into its answer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from db import Answer, Database, Measurement, Status, answers, winners
from search_spaces import Target
from tuner.cost_model import CostModel, shortlist
from tuner.predictions import Models, predicted_answer
from tuner.search.history import Key, Timing, failures, key_of, legal_rows, read_rows, same_load, timings

LEAST_MARGIN = 0.01
"""Runs on one device drift by about this much, however well the samples of each run agree."""
_MARGIN_ERRORS = 2


def settle(db: Database, target: Target, toolchain: str = "") -> Answer | None:
    """Store and give the measured answer, or None where no measurement can serve.

    The same rows also settle the other L2 policy, and the answers that are stored for other core limits.
    `toolchain` is the current one. Where it is not given, the newest measurement's is taken.
    """
    model = Models.load(db).for_soc(target.soc)
    with db.write() as connection:
        answers.next_revision(connection)  # The lock comes before the reads, or an older view could win.
        rows = read_rows(connection, target)
        stored = {answer.target: answer for answer in winners.siblings(connection, target)}
        current = toolchain or _newest_toolchain(rows)
        failed = failures(rows, current)
        # A search under one core limit says too little about another to displace its prediction.
        scope = [replace(target, l2="cold"), replace(target, l2="warm")]
        scope += [t for t, answer in stored.items() if answer.source == "measured"]
        settled = {t: _winner(t, rows, stored.get(t), failed, current) for t in dict.fromkeys(scope)}
        for t, old in stored.items():
            new = settled.get(t)
            if new is None and (old.source == "measured" or key_of(old.tiling) in failed):
                settled[t] = unfailed_prediction(model, t, failed)
            elif new and old.stale and not toolchain and new.toolchain == old.toolchain:
                settled[t] = replace(new, stale=True)
        changed = [new for t, new in settled.items() if new and new != stored.get(t)]
        answers.save(connection, changed, over_measured=True)
    answer = settled[target]
    return answer if answer and answer.source == "measured" else None


def unfailed_prediction(model: CostModel, target: Target, failed: set[Key]) -> Answer:
    """The model's best among the tilings that no device has shown to fail."""
    answer = predicted_answer(model, target)
    if key_of(answer.tiling) in failed:
        for tiling, time_us in zip(*shortlist(model, target), strict=True):
            if key_of(tiling) not in failed:
                return replace(answer, tiling=tiling, time_us=float(time_us))
    return answer


def _newest_toolchain(rows: Sequence[Measurement]) -> str:
    return next((row.toolchain for row in reversed(rows) if row.toolchain), "")


def _conditions(row: Measurement) -> tuple[object, ...]:
    return row.l2, row.toolchain, row.problem.loaded_groups


def _winner(
    target: Target, rows: Sequence[Measurement], stored: Answer | None, failed: set[Key], current: str
) -> Answer | None:
    """Times are compared only under equal conditions: the best conditions that have any."""

    def standing(row: Measurement) -> tuple[bool, ...]:
        stale = row.toolchain not in (current, "")
        return stale, row.l2 is None, not same_load(row, target), row.toolchain != current

    usable = [
        row
        for row in legal_rows(target, rows)
        if row.status == Status.OK and row.l2 in (target.l2, None) and key_of(row.tiling) not in failed
    ]
    if not usable:
        return None
    lead = min(reversed(usable), key=standing)
    timed = timings((row for row in usable if _conditions(row) == _conditions(lead)), failed)
    stock = timed.get(key_of(target.stock()))
    holder = timed.get(key_of(stored.tiling)) if stored and stored.source == "measured" else None
    best = _fastest(timed, holder, stock)
    return Answer(
        replace(target, problem=lead.problem),
        best.tiling,
        "measured",
        best.time_us,
        stock.time_us if stock else None,
        stale=standing(lead)[0],
        toolchain=lead.toolchain,
    )


def _fastest(timed: Mapping[Key, Timing], holder: Timing | None, stock: Timing | None) -> Timing:
    """The holder stays unless it is slower than stock, or beaten by more than the noise."""
    ranked = sorted(timed.values(), key=lambda timing: (timing.time_us, timing is not stock))
    if holder is None or (stock and stock.time_us < holder.time_us):
        return ranked[0]
    return next((timing for timing in ranked if _clearly_beats(timing, holder)), holder)


def _clearly_beats(challenger: Timing, holder: Timing) -> bool:
    margin = max(LEAST_MARGIN, _MARGIN_ERRORS * math.hypot(challenger.error, holder.error))
    return challenger.time_us * (1 + margin) < holder.time_us

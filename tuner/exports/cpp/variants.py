"""Picks the few compiled variants that serve a workload best."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np

from db import Answer
from search_spaces import FieldError, Table, Target, Tiling
from search_spaces.kernels.catlass.variants import Variant, launches
from search_spaces.kinds import largest_m, with_m
from search_spaces.table import Floats
from tuner.answers.evidence import Key
from tuner.answers.failed import FailedTilings
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel

_MOST_CANDIDATES = 256
_PROBED_LAYERS = 16
_PROBED_MS = (16, 64, 200, 600, 2000, 8192)


def _launches(
    model: CostModel, target: Target, variants: Sequence[Variant], failed: Set[Key]
) -> tuple[Table, Floats]:
    """Give the ways to launch the variants, with their times. A launch that has failed takes for ever."""
    table = launches(target.kernel, target.problem, target.soc, variants)
    times = model.predict(target, table)
    for key in filter(None, failed):
        times[np.all([table.columns.get(name) == value for name, value in key], axis=0)] = np.inf
    return table, times


def best_launch(model: CostModel, target: Target, variants: Sequence[Variant], failed: Set[Key]) -> Tiling:
    """Give the fastest launch of the variants. If all have failed, one more variant is the lesser evil."""
    table, times = _launches(model, target, variants, failed)
    if not np.isfinite(times).any():
        return predicted_answer(model, target, failed).tiling or {}
    row = table.row(int(times.argmin()))
    return {name: row[name] for name in target.kernel.knob_names}


@dataclass(frozen=True)
class Selection:
    variants: list[Variant]
    loss: float
    """Predicted, as a share of the workload's time."""
    loss_elsewhere: float
    """Predicted, as the mean over a few other Ms of the same problems."""


def pick_variants(
    model: CostModel, stored: Sequence[Answer], calls: Sequence[int], most: int, failed: FailedTilings
) -> Selection:
    """Pick the answers' variants that lose least over the workload. Any room that is left goes to other Ms.

    A problem loses nothing on its own variant. Any other costs it what the model says, and is never a gain.
    """
    stakes = np.array([answer.time_us * count for answer, count in zip(stored, calls, strict=True)])
    by_stake = [stored[place] for place in np.argsort(-stakes, kind="stable")]
    leaders = {variant.element_type: variant for variant in map(_own, reversed(by_stake))}
    if most < len(leaders):
        types = ", ".join(sorted(leaders))
        raise FieldError("max_variants", f"must be at least {len(leaders)}, one for each of {types}")
    chosen, loss = list(dict.fromkeys(map(_own, by_stake))), 0.0
    if len(chosen) > most:
        candidates = list(dict.fromkeys([*leaders.values(), *chosen[: max(_MOST_CANDIDATES, most)]]))
        costs = stakes[:, None] * np.array(
            [_slowdowns(model, answer, candidates, failed) for answer in stored]
        )
        columns = _swapped(costs, _extended(costs, list(range(len(leaders))), most))
        chosen = [candidates[column] for column in columns]
        loss = costs[:, columns].min(axis=1).sum() / stakes.sum() - 1

    probes = [predicted_answer(model, target, failed.of_layer(target)) for target in _other_ms(by_stake)]
    candidates = list(dict.fromkeys([*chosen, *map(_own, probes)]))
    costs = np.array([_slowdowns(model, probe, candidates, failed) for probe in probes])
    columns = _extended(costs, list(range(len(chosen))), most)
    elsewhere = costs[:, columns].min(axis=1).mean() - 1
    return Selection(sorted(candidates[column] for column in columns), float(loss), float(elsewhere))


def _own(answer: Answer) -> Variant:
    return Variant.of(answer.target.problem, answer.tiling or {})


def _other_ms(stored: Sequence[Answer]) -> list[Target]:
    layers = list(dict.fromkeys(with_m(answer.target, 1) for answer in stored))[:_PROBED_LAYERS]
    return [with_m(layer, min(m, largest_m(layer.problem))) for layer in layers for m in _PROBED_MS]


def _slowdowns(
    model: CostModel, answer: Answer, candidates: Sequence[Variant], failed: FailedTilings
) -> Floats:
    table, times = _launches(model, answer.target, candidates, failed.of(answer.target))
    slowdowns = np.full(len(candidates), np.inf)
    np.minimum.at(slowdowns, table.variant, times / model.predict_one(answer.target, answer.tiling or {}))
    # A hair above 1, so that a measured winner keeps its variant against the model's favourite.
    slowdowns = np.maximum(slowdowns, 1 + 1e-6)
    own = _own(answer)
    return np.where([variant == own for variant in candidates], 1.0, slowdowns)


def _totals(costs: Floats, kept: list[int]) -> Floats:
    """For each column: the sum of the rows' least costs if it joins the kept ones."""
    totals: Floats = np.minimum(costs[:, kept].min(axis=1, keepdims=True, initial=np.inf), costs).sum(axis=0)
    return totals


def _extended(costs: Floats, columns: list[int], most: int) -> list[int]:
    while len(columns) < most and (totals := _totals(costs, columns)).min() < totals[columns[0]]:
        columns = [*columns, int(totals.argmin())]
    return columns


def _swapped(costs: Floats, columns: list[int]) -> list[int]:
    """Exchanges one column at a time until no exchange helps."""
    while True:
        before = list(columns)
        for place, column in enumerate(before):
            totals = _totals(costs, columns[:place] + columns[place + 1 :])
            if totals.min() < totals[column]:
                columns = [*columns[:place], int(totals.argmin()), *columns[place + 1 :]]
        if columns == before:
            return columns

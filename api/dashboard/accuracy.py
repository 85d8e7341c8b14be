"""How far the model's predictions lie from this database's measurements."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import geometric_mean, median

import numpy as np

from db import Measurement
from search_spaces import Table, Target
from search_spaces.table import Floats
from tuner.answers.evidence import key_of
from tuner.cost_model.calibrated import Models

MOST_PROBLEMS = 400
FEWEST_FOR_A_PICK = 5


@dataclass(frozen=True)
class Comparison:
    """The legal tilings that were timed for one target."""

    target: Target
    tilings: Table
    measured_us: Floats
    predicted_us: Floats

    @property
    def errors(self) -> Floats:
        return self.predicted_us / self.measured_us - 1

    @property
    def worst(self) -> int:
        return int(np.abs(np.log1p(self.errors)).argmax())

    @property
    def worst_miss(self) -> float:
        return float(abs(np.log1p(self.errors[self.worst])))

    @property
    def efficiency(self) -> float:
        """Give the best measured time over that of the model's pick.

        A tiling counts by its median, and all that the model rates equal share the pick.
        """
        keys, times_us = list(map(key_of, self.tilings)), defaultdict(list)
        for key, time_us in zip(keys, self.measured_us.tolist(), strict=True):
            times_us[key].append(time_us)
        tied = np.isclose(self.predicted_us, self.predicted_us.min(), rtol=1e-9, atol=0)
        picked_us = geometric_mean([median(times_us[key]) for key in set(compress(keys, tied))])
        return float(min(map(median, times_us.values())) / picked_us)


@dataclass(frozen=True)
class Score:
    problems: int
    rows: int
    median_error: float
    p90_error: float
    bias: float
    """The median signed error. Below zero, the model is hopeful."""
    efficiency: float | None
    """The best measured time over the measured time of the model's pick, as a geometric mean."""


def compare(timings: Sequence[Measurement], models: Models) -> list[Comparison]:
    """Predict the timings of the first `MOST_PROBLEMS` targets. An unknown L2 policy is taken as cold."""
    by_target: defaultdict[tuple[Target, int], list[Measurement]] = defaultdict(list)
    for timing in timings:
        target = Target(timing.soc, timing.kernel, timing.problem, timing.l2 or "cold")
        if target.has_model and set(timing.tiling or ()) == set(target.kernel.knob_names):
            by_target[target, timing.problem.loaded_groups].append(timing)
    comparisons = []
    for (target, _), rows in list(by_target.items())[:MOST_PROBLEMS]:
        table = Table.of([row.tiling or {} for row in rows])
        legal = target.kernel.legal(target.problem, target.soc, table)
        if legal.any():
            table, measured_us = table.take(legal), np.array([row.time_us for row in rows])[legal]
            predicted_us = models.for_soc(target.soc).predict(target, table)
            comparisons.append(Comparison(target, table, measured_us, predicted_us))
    return comparisons


def score(comparisons: Sequence[Comparison]) -> Score:
    errors = np.concatenate([each.errors for each in comparisons])
    middle, p90 = np.percentile(np.abs(errors), [50, 90])
    picks = [each.efficiency for each in comparisons if len(each.tilings.distinct()) >= FEWEST_FOR_A_PICK]
    efficiency = geometric_mean(picks) if picks else None
    return Score(len(comparisons), len(errors), middle, p90, float(np.median(errors)), efficiency)

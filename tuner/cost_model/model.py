"""Predicted times for tilings, and how sure they are."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from search_spaces import KERNELS, Problem, Schedule, Soc, Table, Target, Tiling, get_kernel, get_soc
from search_spaces.table import Floats
from tuner.cost_model.facts import facts_of
from tuner.cost_model.intervals import interval_of
from tuner.cost_model.parameters import Parameters, shipped_fit, shipped_fits
from tuner.cost_model.scoring import leading_rows, score, shape_handicaps
from tuner.cost_model.stretches import stretches

FORM = 2
"""Raised when parameters, terms, schedules or candidates change: stored predictions and fits then lapse."""
UNTIMED_MARGIN = 0.05
"""Added to the times of an untimed kernel, where a timed one of its family takes the problem.

The untimed kernel then wins only by a lead that the model can tell from its own error. The margin is part of
the predicted time, so every reader that picks a family's answer by time agrees.
"""


@dataclass(frozen=True)
class CostModel:
    """All of its times are predictions, and it takes only legal tilings."""

    parameters: Parameters | None = None
    """A calibration for one chip. Without one, each architecture has its shipped fit."""
    spreads: Mapping[str, float] = field(default_factory=dict, hash=False)
    """How far the calibration's held-out predictions strayed, for each kernel that the user timed."""

    @cached_property
    def version(self) -> str:
        """Names the form and the fit. It is stored with each predicted answer."""
        shipped = [asdict(fit) for fit in shipped_fits().values()]
        own = self.parameters and asdict(self.parameters)
        values = json.dumps([shipped, own, dict(self.spreads)], sort_keys=True)
        return f"{FORM}-{hashlib.sha256(values.encode()).hexdigest()[:12]}"

    def parameters_for(self, soc: Soc) -> Parameters:
        return self.parameters or shipped_fit(soc).parameters

    def is_timed(self, target: Target) -> bool:
        """Say whether any timing of the target's kernel, on its architecture, stands behind the fit."""
        return target.kernel.name in self.spreads or target.kernel.name in shipped_fit(target.soc).kernels

    def margin(self, target: Target) -> float:
        """Give the share that is added to the target's times: `UNTIMED_MARGIN`, or 0."""
        if self.is_timed(target):
            return 0
        timed = (*self.spreads, *shipped_fit(target.soc).kernels)
        return UNTIMED_MARGIN * _any_takes(timed, target.kernel.family, target.soc, target.problem)

    def times(
        self,
        target: Target,
        s: Schedule,
        *,
        slack: float = np.inf,
        place: bool = True,
        weights: Floats | None = None,
    ) -> Floats:
        """Predict each row of a schedule. `scoring.score` explains the keywords."""
        problem, parameters = facts_of(target.soc, target.l2, s.problem), self.parameters_for(target.soc)
        times = score(problem, parameters, s.rows, slack=slack, place=place, weights=weights)
        return times * (1 + self.margin(target))

    def predict(self, target: Target, table: Table) -> Floats:
        """Give microseconds for each row."""
        return self.times(target, target.schedule(table)) if len(table) else np.empty(0)

    def predict_one(self, target: Target, tiling: Tiling) -> float:
        return float(self.predict(target, Table(tiling))[0])

    def predict_across(self, target: Target, pool: Table, ms: Sequence[int]) -> Floats:
        """Give microseconds by M and tiling, for ascending Ms; infinite where a tiling is illegal."""
        times = np.full((len(ms), len(pool)), np.inf)
        for first, legal, s, problems in stretches(target, pool, ms):
            rows = Schedule(s.problem, np.tile(s.matrix, (len(problems), 1))).rows
            scored = score(problems.repeat(len(s)), self.parameters_for(target.soc), rows)
            times[first : first + len(problems), legal] = scored.reshape(len(problems), -1)
        times *= 1 + self.margin(target)
        return times

    def interval(self, target: Target, time_us: float, *, estimated: bool = False) -> tuple[float, float]:
        """Give the ends of the 80% interval round a predicted time. It is wider for an `estimated` tiling."""
        return interval_of(target, time_us, shipped_fit(target.soc), self.spreads, estimated=estimated)

    def warm_up(self) -> None:
        """Load the compiled model now, or compile it, so that the first prediction does not wait."""
        target = Target(get_soc("Ascend910B3"), get_kernel("catlass.basic"), Problem(16, 16, 16))
        s = target.schedule(target.kernel.seeds(target.problem, target.soc))
        leading_rows(s, self.times(target, s) * shape_handicaps(s), 1, 1.0)


@lru_cache(16)
def _any_takes(names: tuple[str, ...], family: str, soc: Soc, p: Problem) -> bool:
    kernels = (KERNELS[name] for name in names if name in KERNELS)
    return any(kernel.family == family and not kernel.unsupported(p, soc) for kernel in kernels)

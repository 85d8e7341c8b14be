"""The model's times for a problem: as CANN would run it, and under the best tiling that a user could load."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from search_spaces import Problem, Refused, Soc, Target, Tiling, targets_for
from search_spaces.kernels.cann.bank_reach import bank_reach
from search_spaces.kernels.cann.default import is_tiled_by_closed_code
from search_spaces.registry import DEFAULT_FAMILY
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel
from tuner.report.results import Estimate

_VENDOR_FAMILY = "cann"
_STAND_IN_FAMILIES = (_VENDOR_FAMILY, DEFAULT_FAMILY, "ascendc")


@dataclass(frozen=True)
class Prediction:
    target: Target
    tiling: Tiling
    time: Estimate
    is_stand_in: bool = False
    """Whether CANN's own tiling is unknown, and the best one of the nearest kernel was taken for it."""

    @property
    def shows_cann_tiling(self) -> bool:
        """Say whether the tiling, and not just its time, is fit to draw conclusions from."""
        p = self.target.problem
        return not self.is_stand_in and (p.groups > 1 or not is_tiled_by_closed_code(p))


class Estimator:
    """Predicts for one chip with a cold L2, and remembers what it has predicted."""

    def __init__(self, model: CostModel, soc: Soc) -> None:
        self.model, self.soc = model, soc
        self._defaults: dict[tuple[Problem, int], Prediction | None] = {}

    def floor_us(self, p: Problem) -> float:
        """Give the roofline, or only its memory part where the cube's rate for the type is unknown."""
        return self.soc.floor_us(p) if self.knows_cube_rate(p) else self.soc.memory_us(p)

    def knows_cube_rate(self, p: Problem) -> bool:
        return ("tf32" if p.tf32 else p.dtype) in self.soc.multiplies_per_cycle

    @cached_property
    def launch_us(self) -> float:
        """Predict the time of a matmul that has next to nothing to do."""
        smallest = self.default(Problem(16, 16, 16))
        return smallest.time.us if smallest else 0.0

    def default(self, p: Problem) -> Prediction | None:
        """Predict CANN's own run, or give None where no kernel here describes the problem."""
        key = p, p.active_groups
        if key not in self._defaults:
            self._defaults[key] = self._default(p)
        return self._defaults[key]

    def lacks_cann_tiling(self, p: Problem) -> bool:
        """Say whether `default` has been asked for this problem, and did not know CANN's tiling."""
        known = self._defaults.get((p, p.active_groups))
        return known is not None and not known.shows_cann_tiling

    def tuned(self, p: Problem, op_type: str) -> Iterator[Prediction]:
        """Give the best tiling of CANN's operator, if one can reach it, and that of our own kernels."""
        reaches = bank_reach(p, self.soc, op_type).verdict != "no"
        vendor = [t for t in self._targets(_VENDOR_FAMILY, p) if reaches or not t.kernel.bank_operator]
        ours = [t for t in self._targets(DEFAULT_FAMILY, p) if not t.kernel.device_refusal(p, self.soc)]
        return filter(None, map(self._best, (vendor, ours)))

    def _default(self, p: Problem) -> Prediction | None:
        for target in self._targets(_VENDOR_FAMILY, p):
            if tiling := target.kernel.estimated_stock(p, self.soc).tiling:
                return Prediction(target, tiling, self._time(target, self.model.predict_one(target, tiling)))
        for family in _STAND_IN_FAMILIES:
            if best := self._best(self._targets(family, p)):
                return Prediction(best.target, best.tiling, best.time, is_stand_in=True)
        return None

    def _best(self, targets: list[Target]) -> Prediction | None:
        found = []
        for target in targets:
            try:
                answer = predicted_answer(self.model, target)
            except Refused:
                continue
            found.append(Prediction(target, answer.tiling or {}, self._time(target, answer.time_us)))
        return min(found, key=lambda each: each.time.us, default=None)

    def _targets(self, family: str, p: Problem) -> list[Target]:
        try:
            return [target for target in targets_for(self.soc, family, p) if target.has_model]
        except Refused:
            return []

    def _time(self, target: Target, time_us: float) -> Estimate:
        estimate = Estimate(time_us, *self.model.interval(target, time_us))
        return estimate.at_least(self.floor_us(target.problem))

"""Predicted times for tilings."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np

from search_spaces import Schedule, Table, Target, Tiling
from search_spaces.table import Floats
from tuner.cost_model.parameters import Parameters, shipped_parameters
from tuner.cost_model.timing import Timing, timing
from tuner.cost_model.work import count_work

FORM = 1
"""Raised when parameters, terms, schedules or candidates change: stored predictions and fits then lapse."""
_CHUNK = 2048
"""Rows scored at once: few enough for the working arrays to stay in the host's cache."""


@dataclass(frozen=True)
class CostModel:
    """All of its times are predictions, and it takes only legal tilings."""

    parameters: Parameters = field(default_factory=shipped_parameters)

    @cached_property
    def version(self) -> str:
        """Names the form and the fit. It is stored with each predicted answer."""
        values = json.dumps(asdict(self.parameters), sort_keys=True)
        return f"{FORM}-{hashlib.sha256(values.encode()).hexdigest()[:12]}"

    def timing(self, target: Target, schedule: Schedule, *, any_order: bool = False) -> Timing:
        """With `any_order`, as if the best block order had been found: cheaper, and a little hopeful."""
        return timing(count_work(schedule, target.soc, target.l2, any_order=any_order), self.parameters)

    def predict(self, target: Target, table: Table) -> Floats:
        """Microseconds for each row."""
        chunks = (table.take(slice(start, start + _CHUNK)) for start in range(0, len(table), _CHUNK))
        return np.concatenate(
            [[], *(self.timing(target, target.schedule(chunk)).time_us for chunk in chunks)]
        )

    def predict_one(self, target: Target, tiling: Tiling) -> float:
        return float(self.predict(target, Table(tiling))[0])

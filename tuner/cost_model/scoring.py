"""The one door to the compiled model. numba is loaded by the first call, and not by an import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from search_spaces.core_load import KINDS
from search_spaces.table import Floats
from tuner.cost_model.parameters import Parameters
from tuner.cost_model.timing import SHEET_ROWS

ALWAYS, NEVER = np.inf, 0.0
"""Values of `place_within`."""


def blank_sheet(schedules: NDArray[Any]) -> Floats:
    return np.zeros((SHEET_ROWS, schedules["cores"].max(initial=2 * KINDS)))


def score(
    problems: NDArray[Any],
    parameters: Parameters,
    schedules: NDArray[Any],
    *,
    place_within: float = ALWAYS,
    weights: Floats | None = None,
    sheet: Floats | None = None,
) -> Floats:
    """Give microseconds for each row of `Schedule.rows`.

    Args:
        problems: Records from `facts_of`: one for all rows, or one for each.
        place_within: A row that cannot come within this factor of the best row before it keeps the time of
            the best block order conceivable, which is cheap and a little hopeful.
        weights: Factors on the times, for that comparison alone.
        sheet: Receives the last row's terms.
    """
    from tuner.cost_model import compiled

    times = np.empty(len(schedules))
    if len(schedules):
        weights = np.ones(len(times)) if weights is None else weights
        sheet = blank_sheet(schedules) if sheet is None else sheet
        compiled.score(problems, parameters.record, schedules, place_within, weights, sheet, times)
    return times

"""The one door to the compiled model. numba is loaded by the first call, and not by an import."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from search_spaces import Schedule
from search_spaces.core_load import KINDS
from search_spaces.table import Floats, Ints
from tuner.cost_model.parameters import Parameters
from tuner.cost_model.timing import SHEET_ROWS

_UNWEIGHTED = np.ones(1)


@cache
def _compiled() -> ModuleType:
    return import_module("tuner.cost_model.compiled")


def blank_sheet(schedules: NDArray[Any]) -> Floats:
    return np.zeros((SHEET_ROWS, schedules["cores"].max(initial=2 * KINDS)))


def score(
    problems: NDArray[Any],
    parameters: Parameters,
    schedules: NDArray[Any],
    *,
    slack: float = np.inf,
    place: bool = True,
    weights: Floats | None = None,
    sheet: Floats | None = None,
) -> Floats:
    """Give microseconds for each row of `Schedule.rows`.

    Args:
        problems: Records from `facts_of`: one for all rows, or one for each.
        slack: A row that cannot come within this factor of the best so far gets only a bound that says so.
        place: False leaves the block order open, which is cheap and a little hopeful.
        weights: Factors on the times, for the comparison with the best alone.
        sheet: Receives the last row's terms.
    """
    times = np.empty(len(schedules))
    if len(schedules):
        weights = _UNWEIGHTED if weights is None else weights
        sheet = blank_sheet(schedules) if sheet is None else sheet
        _compiled().score(problems, parameters.record, schedules, slack, place, weights, sheet, times)
    return times


def shape_handicaps(s: Schedule) -> Floats:
    """Give a factor of a little over 1 for each row whose tile sides or depths are odd."""
    factors = np.empty(len(s))
    _compiled().shape_handicaps(s.problem.m, s.problem.n, s.problem.k, s.rows, factors)
    return factors


def leading_rows(s: Schedule, costs: Floats, width: int, slack: float) -> Ints:
    """Give up to `width` rows that cut the problem differently, within `slack` times the least cost."""
    rows = np.empty(width, dtype=np.int64)
    (near,) = (costs <= costs.min() * slack).nonzero()
    order = near[costs[near].argsort(kind="stable")]
    return rows[: _compiled().choose_leaders(s.problem.m, s.problem.n, s.rows, order, rows)]

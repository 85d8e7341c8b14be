"""Guesses which tilings are fast from their times on other shapes, for a kernel that has no model."""

from collections.abc import Sequence

import numpy as np

from search_spaces import Table
from search_spaces.table import Floats
from tuner.search.surrogate import Distances, Posterior

Timings = tuple[Table, Floats]
"""The tilings that were timed on one shape, and their times."""

LEAST_TIMINGS = 4
_MOST_TIMINGS = 128
_LEAST_SPREAD = 1e-3


def relative_times(table: Table, shapes: Sequence[Timings]) -> Floats:
    """Estimate each row's time over the best row's. The numbers only steer a search, and are never shown."""
    logs = np.mean([_log_times(table, *timings) for timings in shapes], axis=0)
    relative: Floats = np.exp(logs - logs.min())
    return relative


def _log_times(table: Table, timed: Table, times: Floats) -> Floats:
    """Spread one shape's times over the whole table, with a Gaussian process."""
    kept = np.argsort(times)[np.linspace(0, len(times) - 1, min(len(times), _MOST_TIMINGS)).astype(int)]
    logs, both = np.log(times[kept]), Table.join([table, timed.take(kept)])
    spread, rows = max(logs.std(), _LEAST_SPREAD), np.arange(len(table), len(both))
    fit = Posterior(Distances(both), np.zeros(len(both)), rows, logs / spread, np.random.default_rng(0))
    return spread * fit.mean[: len(table)]

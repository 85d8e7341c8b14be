"""Lets one of Optuna's own samplers choose among the rows of a table."""

import warnings
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from search_spaces import Table, Tiling
from tuner.search.budget import OPTUNA_SAMPLERS, Budget


class OptunaSearch:
    """The sampler picks a place among each knob's sorted values, and the nearest untried row is measured.

    Left alone, up to half of a sampler's proposals are illegal or repeats, which would waste the budget.
    """

    def __init__(self, table: Table, budget: Budget) -> None:
        self._table = table
        self._rows = {tuple(values): row for row, values in enumerate(table.matrix().tolist())}
        places = {name: np.unique(column, return_inverse=True)[1] for name, column in table.columns.items()}
        self._places = {name: column for name, column in places.items() if column.any()}
        self._space: dict[str, BaseDistribution] = {
            name: IntDistribution(0, int(column.max())) for name, column in self._places.items()
        }
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = getattr(optuna.samplers, OPTUNA_SAMPLERS[budget.sampler])(seed=budget.seed)
        self._study = optuna.create_study(sampler=sampler)
        self._running: dict[int, optuna.Trial] = {}
        self._told: set[int] = set()

    def propose(self, results: Sequence[tuple[Tiling, float | None]], count: int) -> list[Tiling]:
        """Learn from all results so far, in which None is a failure, and give that many untried rows."""
        for tiling, time_us in results:
            self._tell(self._rows[tuple(tiling[name] for name in self._table.columns)], time_us)
        for unanswered in self._running.values():
            self._study.tell(unanswered, state=TrialState.FAIL)
        self._running = {}
        for _ in range(count):
            trial = self._study.ask(self._space)
            distance = np.zeros(len(self._table))
            for name, column in self._places.items():
                distance += np.abs(column - trial.params[name]) / column.max()
            distance[[*self._told, *self._running]] = np.inf
            self._running[int(np.argmin(distance))] = trial
        return [self._table.row(row) for row in self._running]

    def _tell(self, row: int, time_us: float | None) -> None:
        state = TrialState.FAIL if time_us is None else TrialState.COMPLETE
        if row in self._running:
            self._study.tell(self._running.pop(row), time_us, state)
        elif row not in self._told:
            params = {name: int(column[row]) for name, column in self._places.items()}
            trial = create_trial(state=state, value=time_us, params=params, distributions=self._space)
            self._study.add_trial(trial)
        self._told.add(row)

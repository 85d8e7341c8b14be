"""Searches of a table of known times. Each gives the least time that it saw."""

import numpy as np
import optuna

from search_spaces import Table
from search_spaces.table import Floats, Ints
from tuner.search.planner import batch_size
from tuner.search.sampler import OTHER_SHAPES_DOUBT, TableSampler


def random_search(table: Table, times: Floats, trials: int, seed: int) -> float:
    return float(np.random.default_rng(seed).permutation(times)[:trials].min())


def tpe_search(table: Table, times: Floats, trials: int, seed: int) -> float:
    """Stock TPE over each knob's sorted values, snapped to the nearest untried row so it wastes no trial."""
    places = {name: np.unique(column, return_inverse=True)[1] for name, column in table.columns.items()}
    places = {name: column for name, column in places.items() if column.any()}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    tried: list[int] = []
    for _ in range(trials):
        trial, distance = study.ask(), np.zeros(len(table))
        for name, column in places.items():
            last = int(column.max())
            distance += np.abs(column - trial.suggest_int(name, 0, last)) / last
        distance[tried] = np.inf
        tried.append(int(np.argmin(distance)))
        study.tell(trial, times[tried[-1]])
    return float(study.best_value)


def blind_search(table: Table, times: Floats, trials: int, seed: int) -> float:
    return float(times[blind_trials(table, times, trials, seed)].min())


def blind_trials(table: Table, times: Floats, trials: int, seed: int, taught: Floats | None = None) -> Ints:
    """Give the rows that Tilewright's sampler tries with no model, in the batches that `tune` would use."""
    sampler = TableSampler(table, taught, seed, OTHER_SHAPES_DOUBT)
    study = sampler.study([])
    size, rows = batch_size(trials), []
    for start in range(0, trials, size):
        for trial in [study.ask(sampler.space) for _ in range(min(size, trials - start))]:
            rows.append(sampler.row_of(trial.params))
            study.tell(trial, times[rows[-1]].item())
    return np.array(rows)

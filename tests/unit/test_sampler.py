import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces import Table
from tuner.search.sampler import TableSampler

GRID = Table({"fixed": 7}).cross(x=range(12), y=range(12), z=[-1, 16, 4096])
BOWL = 10.0 + (GRID.x - 8) ** 2 + (GRID.y - 3) ** 2 + 5 * (GRID.z != 16)


def search(table, times, trials, prior_us=None, seed=0, batch=1):
    """The rows tried, in order. A time of NaN is a failure."""
    sampler = TableSampler(table, prior_us, seed)
    study, rows = optuna.create_study(sampler=sampler), []
    while len(rows) < trials:
        for trial in [study.ask(sampler.space) for _ in range(min(batch, trials - len(rows)))]:
            rows.append(sampler.row_of(trial.params))
            if np.isnan(times[rows[-1]]):
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(trial, times[rows[-1]])
    return rows


@settings(max_examples=15)
@given(
    st.dictionaries(
        st.tuples(st.integers(-3, 3), st.integers(0, 2**31)),
        st.floats(1e-3, 1e9) | st.just(np.nan),
        min_size=1,
        max_size=12,
    ),
    st.booleans(),
    st.integers(1, 5),
    st.integers(),
)
def test_any_table_is_exhausted_without_a_repeat(times, has_prior, batch, seed):
    table = Table.of([{"a": a, "b": b} for a, b in times])
    prior_us = np.arange(1.0, len(table) + 1) if has_prior else None
    rows = search(table, list(times.values()), len(table), prior_us, seed, batch)
    assert sorted(rows) == list(range(len(table)))


@pytest.mark.parametrize("seed", range(3))
def test_with_no_prior_it_finds_the_optimum_in_a_tenth_of_the_table(seed):
    assert BOWL[search(GRID, BOWL, 43, seed=seed, batch=4)].min() == 10


def test_the_seed_decides_the_study():
    assert search(GRID, BOWL, 12, seed=1) == search(GRID, BOWL, 12, seed=1) != search(GRID, BOWL, 12, seed=2)


def test_it_learns_what_the_prior_gets_wrong():
    times = 100 + BOWL
    prior_us = times * np.where(GRID.z == 4096, 0.8, 1)
    assert times[np.argsort(prior_us)[:40]].min() > times.min()
    rows = search(GRID, times, 14, prior_us)
    assert rows[0] == np.argmin(prior_us)
    assert times[rows].min() == times.min()


def test_failures_steer_it_away():
    prior_us = (100 + BOWL) * np.where(GRID.z == 4096, 0.9, 1)
    times = np.where(GRID.z == 4096, np.nan, prior_us)
    assert np.isnan(times[np.argsort(prior_us)[:20]]).all()
    assert np.isnan(times[search(GRID, times, 20, prior_us)]).sum() <= 6


def test_the_chance_of_a_win_follows_the_time_to_beat():
    sampler = TableSampler(GRID, BOWL)
    study = sampler.study((GRID.row(row), BOWL[row]) for row in range(0, len(GRID), 31))
    assert sampler.chance_to_beat(study, 5, trials=10) < 0.01
    assert sampler.chance_to_beat(study, 15, trials=10) == 1


def test_it_serves_an_ordinary_objective_and_refuses_a_foreign_parameter():
    study = optuna.create_study(sampler=TableSampler(Table({"x": [1, 5, 9]})))
    study.optimize(lambda trial: trial.suggest_int("x", 1, 9), n_trials=3)
    assert sorted(trial.value for trial in study.trials) == [1, 5, 9]
    with pytest.raises(ValueError, match="not a column"):
        optuna.create_study(sampler=study.sampler).ask().suggest_int("y", 1, 2)

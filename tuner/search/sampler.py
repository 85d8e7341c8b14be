"""An Optuna sampler over a table of legal candidates."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState, create_trial
from scipy.special import ndtr, stdtr

from search_spaces.table import Floats, Ints, Table, Tiling
from tuner.search.surrogate import Distances, Posterior

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Doubt(NamedTuple):
    """How far predictions are trusted."""

    error: float
    """The usual spread of log(measured / predicted) over one problem's tilings."""
    slope: float
    """How far they may overstate or understate every difference, as a share of it."""


MODEL_DOUBT = Doubt(0.1, 0.2)
OTHER_SHAPES_DOUBT = Doubt(0.2, 0.5)
_FAILURE_COST = 0.5
"""A failure is learnt from as a result this much worse, in log time, than the usual one."""
_TAIL_DEGREES = 4
"""The model's errors have heavy tails, so the chance of a surprise comes from Student's t."""
_BLIND_START = 8
_MOST_RESULTS = 256


class TableSampler(optuna.samplers.BaseSampler):
    """Proposes the untried row with the greatest expected improvement on the best time.

    With `prior_us`, a Gaussian process learns the error of those predictions; without, it learns the
    speeds themselves. Failed trials count as slow ones, and running trials steer the rest of their
    batch elsewhere. Ask with `study.ask(sampler.space)`, and only while a row is untried.
    """

    def __init__(
        self, table: Table, prior_us: Floats | None = None, seed: int = 0, doubt: Doubt = MODEL_DOUBT
    ) -> None:
        self.table, self._doubt = table, doubt
        self.space: dict[str, BaseDistribution] = {
            name: IntDistribution(int(column.min()), int(column.max()))
            for name, column in table.columns.items()
        }
        self._rows = {tuple(values): row for row, values in enumerate(table.matrix().tolist())}
        self._distances = Distances(table)
        self._prior = None if prior_us is None else np.log(prior_us / prior_us.min())
        self._seed = seed % 2**64
        self._belief: _Belief | None = None

    def row_of(self, tiling: Mapping[str, int]) -> int | None:
        return self._rows.get(tuple(tiling[name] for name in self.space))

    def study(self, results: Iterable[tuple[Tiling, float | None]]) -> Study:
        """Make an in-memory study that holds these times of rows of the table. None is a failure."""
        study = optuna.create_study(sampler=self)
        for tiling, time_us in results:
            state = TrialState.FAIL if time_us is None else TrialState.COMPLETE
            study.add_trial(create_trial(state=state, value=time_us, params=tiling, distributions=self.space))
        return study

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self.space

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        tried = self._trials(study)
        belief = self._believe(tried)
        if belief is not None:
            running = [row for row, other in tried.items() if other.state == TrialState.RUNNING]
            merit = belief.expected_improvement(running)
        elif self._prior is not None:
            merit = -self._prior
        else:
            merit = np.random.default_rng([self._seed, len(tried)]).random(len(self.table))
        untried = self._untried(tried)
        return self.table.row(int(untried[np.argmax(merit[untried])]))

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise ValueError(f"{param_name} is not a column of the table: knobs are only legal together")

    def chance_to_beat(self, study: Study, time_us: float, trials: int) -> float:
        """Bound the probability that one of the `trials` likeliest untried rows is faster than that."""
        tried = self._trials(study)
        untried, belief = self._untried(tried), self._believe(tried)
        if belief is None or self._prior is None:
            return float(len(untried) > 0)
        return min(1.0, float(np.sort(belief.chance_below(np.log(time_us))[untried])[-trials:].sum()))

    def _trials(self, study: Study) -> dict[int, FrozenTrial]:
        """Give the trials by their rows. The trial that is being asked for has none yet."""
        whole = [trial for trial in study.get_trials(deepcopy=False) if len(trial.params) == len(self.space)]
        return {row: trial for trial in whole if (row := self.row_of(trial.params)) is not None}

    def _untried(self, tried: Iterable[int]) -> Ints:
        return np.delete(np.arange(len(self.table)), list(tried))

    def _believe(self, tried: Mapping[int, FrozenTrial]) -> "_Belief | None":
        """Fit the results, once for a whole batch. Give None while there is too little to learn from."""
        results = {row: trial.value for row, trial in tried.items() if trial.state.is_finished()}
        if len(results) < (_BLIND_START if self._prior is None else 1):
            return None
        if self._belief is None or self._belief.results != results:
            rng = np.random.default_rng([self._seed, len(results)])
            self._belief = _Belief(self._distances, self._prior, self._doubt, results, rng)
        return self._belief


class _Belief:
    """A score for every row, lower being faster: the log of its time, or without a prior minus its speed."""

    def __init__(
        self,
        distances: Distances,
        prior: Floats | None,
        doubt: Doubt,
        results: dict[int, float | None],
        rng: np.random.Generator,
    ) -> None:
        self.results = results
        self._running: set[int] = set()
        rows = np.array(list(results))
        logs = np.log([np.inf if time is None else time for time in results.values()])
        ran = np.isfinite(logs)
        if prior is None:
            self._base, self._scale = np.zeros(distances.rows), 1.0
            # Speeds, unlike times, spread the fast tilings apart and bunch the hopeless ones together.
            speeds = np.exp(-logs)
            errors = (speeds.mean() - speeds) / (speeds.std() or 1.0)
        else:
            self._base, self._scale = prior, doubt.error
            errors = logs - prior[rows]
            errors[~ran] = (np.median(errors[ran]) if ran.any() else 0) + _FAILURE_COST
        scores = errors + self._base[rows]
        self._best = float(scores[ran].min() if ran.any() else scores.min() - _FAILURE_COST)
        # A fit costs the cube of its size, so a long study keeps an even spread from fastest to slowest.
        kept = np.argsort(scores)[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_RESULTS)).astype(int)]
        trend = self._base * doubt.slope / self._scale
        self._posterior = Posterior(distances, trend, rows[kept], errors[kept] / self._scale, rng)
        self._mean = self._base + self._scale * self._posterior.mean

    def expected_improvement(self, running: Iterable[int]) -> Floats:
        for row in running:
            if row not in self._running:
                self._running.add(row)
                self._posterior.expect(row)
                self._best = min(self._best, self._mean[row])
        deviation = self._deviation()
        z = (self._best - self._mean) / deviation
        gain: Floats = deviation * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
        return gain

    def chance_below(self, score: float) -> Floats:
        chance: Floats = stdtr(_TAIL_DEGREES, (score - self._mean) / self._deviation())
        return chance

    def _deviation(self) -> Floats:
        return self._scale * np.sqrt(np.maximum(self._posterior.variance, 1e-9))

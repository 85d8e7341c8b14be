"""The shipped fit's recipe, and models that have not seen the problem that they are asked about."""

from pathlib import Path

import numpy as np

from benchmarks.reference import all_samples
from search_spaces.soc import ARCH_950, ARCH_A2
from search_spaces.table import Bools, Floats, Ints
from tuner.cost_model import CostModel
from tuner.cost_model.fitting import Timings, fit
from tuner.cost_model.parameters import FIRST_GUESS, Parameters

FOLDS = 5
_A2_PULL, _ASCEND950_PULL = 1.0, 0.3


def architectures(timings: Timings) -> Ints:
    return np.array([sample.target.soc.arch for sample in timings.samples])


def fit_architectures(timings: Timings, used: Bools) -> dict[int, Parameters]:
    """Fit A2 from the middle of the bounds. Ascend 950 has few timings, so it starts from A2's fit."""
    arch = architectures(timings)
    a2 = fit(timings.take(used & (arch == ARCH_A2)), FIRST_GUESS, _A2_PULL)
    return {ARCH_A2: a2, ARCH_950: fit(timings.take(used & (arch == ARCH_950)), a2, _ASCEND950_PULL)}


def held_out_us(timings: Timings, folds: Ints) -> Floats:
    """Predict each fold by a fit that has seen none of it."""
    predicted_us, arch = np.empty(len(folds)), architectures(timings)
    for fold in np.unique(folds):
        for each, parameters in fit_architectures(timings, folds != fold).items():
            rows = (folds == fold) & (arch == each)
            predicted_us[rows] = timings.take(rows).predict(parameters)
    return predicted_us


def held_out_models(shared: Path) -> dict[tuple[str, str], CostModel]:
    """Give a model for each SoC name and problem key."""
    timings = Timings.of(all_samples(shared))
    folds = timings.folds(FOLDS)
    fits = [fit_architectures(timings, folds != fold) for fold in range(FOLDS)]
    return {
        (sample.target.soc.name, sample.target.problem.key): CostModel(fits[fold][sample.target.soc.arch])
        for sample, fold in zip(timings.samples, folds, strict=True)
    }

"""The shipped fit's recipe, and models that have not seen the problem that they are asked about."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.reference import all_samples
from search_spaces.soc import ARCH_950, ARCH_A2
from search_spaces.table import Bools, Floats, Ints
from tuner.cost_model import CostModel
from tuner.cost_model.fitting import Timings, fit
from tuner.cost_model.parameters import FIRST_GUESS, Parameters

FOLDS = 5
_LEAST_SPREAD = 0.08
_A2_PULL, _ASCEND950_PULL = 0.5, 1.0
_PROBED_ON_A2 = {"l2_read_rate": 2180.0}
"""From `copy_probes.csv`: 196 GB/s for each of 20 cores. Few timings of the fit are bound by it."""
_PROBED_ON_950 = {
    "memory_efficiency": 0.96,
    "l2_read_rate": 2730.0,
    "straddled_line_waste": 0.08,
    **dict.fromkeys(("misaligned_row_cycles", "load_misalignment", "unbroken_misalignment"), 0.05),
    "short_row_waste": 0.1,
    "least_row_cycles": 1.0,
    "api_launch_us": 2.2,
    "mixed_launch_us": 1.5,
    "api_mixed_launch_us": 1.5,
}
"""From `copy_probes.csv`: cold and repeated reads, an odd pitch, 128 B rows, and empty kernels."""


def architectures(timings: Timings) -> Ints:
    return np.array([sample.target.soc.arch for sample in timings.samples])


def fit_architectures(timings: Timings, used: Bools) -> dict[int, Parameters]:
    """Fit A2 from the middle of the bounds. Ascend 950 has few timings, so it starts from A2's fit."""
    arch = architectures(timings)
    guess = replace(FIRST_GUESS, **_PROBED_ON_A2)
    a2 = fit(timings.take(used & (arch == ARCH_A2)), guess, _A2_PULL, held=_PROBED_ON_A2)
    prior = replace(a2, **_PROBED_ON_950)
    # It starts from the launch of an empty kernel, and with writes that gain on A2 as its reads do.
    faster_l2 = prior.l2_read_rate / a2.l2_read_rate
    prior = replace(prior, launch_us=prior.api_launch_us, l2_write_rate=a2.l2_write_rate * faster_l2)
    ascend950 = fit(timings.take(used & (arch == ARCH_950)), prior, _ASCEND950_PULL, held=_PROBED_ON_950)
    return {ARCH_A2: a2, ARCH_950: ascend950}


def held_out_us(timings: Timings, folds: Ints) -> Floats:
    """Predict each fold by a fit that has seen none of it."""
    predicted_us, arch = np.empty(len(folds)), architectures(timings)
    for fold in np.unique(folds):
        for each, parameters in fit_architectures(timings, folds != fold).items():
            rows = (folds == fold) & (arch == each)
            predicted_us[rows] = timings.take(rows).predict(parameters)
    return predicted_us


def shipped_spreads(timings: Timings, predicted_us: Floats) -> dict[str, float]:
    """Give each kernel's spread, but none narrower than a user's other way of timing would allow."""
    return {name: max(spread, _LEAST_SPREAD) for name, spread in timings.spreads(predicted_us).items()}


def held_out_models(shared: Path) -> dict[tuple[str, str], CostModel]:
    """Give a model for each SoC name and problem key."""
    timings = Timings.of(all_samples(shared))
    folds = timings.folds(FOLDS)
    fits = [fit_architectures(timings, folds != fold) for fold in range(FOLDS)]
    return {
        (sample.target.soc.name, sample.target.problem.key): CostModel(fits[fold][sample.target.soc.arch])
        for sample, fold in zip(timings.samples, folds, strict=True)
    }

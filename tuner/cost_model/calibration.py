"""Fits the model to a user's own measurements, and keeps the fit only where it predicts better."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from statistics import median

import numpy as np

from db import Database, Measurement, Status, calibrations, measurements
from search_spaces import Soc, Target
from search_spaces.registry import BUILT_IN_FAMILIES
from search_spaces.table import Floats, Ints
from tuner.cost_model.calibrated import Models
from tuner.cost_model.fitting import Sample, Timings, fit
from tuner.cost_model.model import FORM, CostModel
from tuner.cost_model.parameters import Parameters, shipped_fit

LEAST_PROBLEMS = 3
"""With fewer, too little is left to fit on when one is held out."""
_FOLDS = 5
_PULL = 2.0
_MOST_SAMPLES = 20_000


@dataclass(frozen=True)
class Calibration:
    """Errors are means of |ln(predicted / measured)|, each problem held out of the fit that predicts it."""

    soc: str
    problems: int
    timings: int
    error_before: float | None = None
    """Of the model in use: the stored fit, or else the shipped one."""
    error_after: float | None = None
    kept: bool = False
    interval_before: float | None = None
    interval_after: float | None = None
    """The median of an 80% interval's high end over its low end, for the measured tilings."""


def calibrate(db: Database, soc: Soc) -> Calibration:
    """Fit and store. A fit that does not beat the model in use is dropped.

    Either way, the intervals of the measured kernels then come from the errors on these measurements.
    """
    with db.read() as connection:
        fitted_rows = calibrations.fitted_rows(connection, soc.name, FORM)
        rows = list(measurements.of_soc(connection, soc, status=Status.OK))
        in_use = Models.read(connection).for_soc(soc)
    samples = _samples(rows)
    result = Calibration(soc.name, len({sample.target.problem for sample in samples}), len(samples))
    if result.problems < LEAST_PROBLEMS:
        return result
    timings, shipped = Timings.of(samples), shipped_fit(soc).parameters
    folds = timings.folds(_FOLDS)
    # The stored fit has seen its own rows, so it is judged by fitting them again without each fold.
    before_us = _held_out_us(timings, folds, _samples(rows[:fitted_rows]), shipped)
    after_us = _held_out_us(timings, folds, samples, shipped)
    before, after = _error(timings, before_us), _error(timings, after_us)
    if after < before:
        parameters, fitted_rows, held_out_us = fit(timings, shipped, _PULL), len(rows), after_us
    else:
        parameters, held_out_us = in_use.parameters_for(soc), before_us
    model = CostModel(parameters, timings.spreads(held_out_us))
    with db.write() as connection:
        calibrations.save(connection, soc.name, FORM, asdict(parameters), fitted_rows, model.spreads)
    return replace(
        result,
        error_before=before,
        error_after=after,
        kept=after < before,
        interval_before=_median_interval(in_use, samples),
        interval_after=_median_interval(model, samples),
    )


def _held_out_us(timings: Timings, folds: Ints, training: list[Sample], shipped: Parameters) -> Floats:
    """Predict `timings` by fits to `training` that leave out the shapes of the fold that they predict."""
    predicted_us = timings.predict(shipped)
    if training:
        fold_of = {s.target.problem.shape: fold for s, fold in zip(timings.samples, folds, strict=True)}
        seen = Timings.of(training)
        seen_folds = np.array([fold_of.get(sample.target.problem.shape, -1) for sample in seen.samples])
        for fold in np.unique(folds):
            parameters = fit(seen.take(seen_folds != fold), shipped, _PULL)
            predicted_us[folds == fold] = timings.take(folds == fold).predict(parameters)
    return predicted_us


def _error(timings: Timings, predicted_us: Floats) -> float:
    return float(np.average(np.abs(np.log(predicted_us / timings.time_us)), weights=timings.weights()))


def _median_interval(model: CostModel, samples: list[Sample]) -> float:
    return median(high / low for low, high in (model.interval(s.target, s.time_us) for s in samples))


def _samples(rows: list[Measurement]) -> list[Sample]:
    """Give the median time of each legal tiling under each load, for the most recently measured ones."""
    times: defaultdict[tuple[Target, int, tuple[tuple[str, int], ...]], list[float]] = defaultdict(list)
    for row in rows:
        target = Target(row.soc, row.kernel, row.problem, row.l2 or "cold")
        built_in = row.kernel.family in BUILT_IN_FAMILIES
        if built_in and row.tiling and row.time_us and not row.kernel.refusal(row.problem, row.soc):
            tiling = row.kernel.completed(row.problem, row.soc, row.tiling)
            # A problem's key, and so a target, leaves out how many groups get rows.
            times[target, row.problem.loaded_groups, tuple(sorted(tiling.items()))].append(row.time_us)
    latest = list(times.items())[-_MOST_SAMPLES:]
    samples = (Sample(target, dict(knobs), median(each)) for (target, _, knobs), each in latest)
    return [sample for sample in samples if not sample.target.violations(sample.tiling)]

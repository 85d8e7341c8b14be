"""Fits the model to a user's own measurements, and keeps the fit only where it predicts better."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from statistics import median

import numpy as np

from db import Database, Measurement, Status, calibrations, measurements
from search_spaces import Soc, Target
from search_spaces.registry import BUILT_IN_FAMILIES
from search_spaces.table import Floats, Ints
from tuner.cost_model.fitting import Sample, Timings, fit, held_out_predictions
from tuner.cost_model.model import FORM
from tuner.cost_model.parameters import shipped_parameters

LEAST_PROBLEMS = 3
"""With fewer, too little is left to fit on when one is held out."""
_FOLDS = 5
_PULL = 4.0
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


def calibrate(db: Database, soc: Soc) -> Calibration:
    """Fit and store. A fit that does not beat the model in use is dropped."""
    with db.read() as connection:
        fitted_rows = calibrations.fitted_rows(connection, soc.name, FORM)
        rows = list(measurements.of_soc(connection, soc, status=Status.OK))
    samples = _samples(rows)
    result = Calibration(soc.name, len({sample.target.problem for sample in samples}), len(samples))
    if result.problems >= LEAST_PROBLEMS:
        timings = Timings.of(samples)
        folds = timings.folds(min(_FOLDS, result.problems))
        # The stored fit has seen its own rows, so it is judged by fitting them again without each fold.
        before = _held_out_error(timings, folds, _samples(rows[:fitted_rows]))
        after = _held_out_error(timings, folds, samples)
        result = replace(result, error_before=before, error_after=after, kept=after < before)
        if result.kept:
            parameters = asdict(fit(timings, shipped_parameters(), _PULL))
            with db.write() as connection:
                calibrations.save(connection, soc.name, FORM, parameters, len(rows))
    return result


def _held_out_error(timings: Timings, folds: Ints, training: list[Sample]) -> float:
    """On `timings`, of fits to `training` that leave out the problems of the fold that they predict."""
    shipped = shipped_parameters()
    if not training:
        return _error(timings, timings.predict(shipped))
    fold_of = {sample.target.problem: fold for sample, fold in zip(timings.samples, folds, strict=True)}
    seen = Timings.of(training)
    seen_folds = np.array([fold_of.get(sample.target.problem, -1) for sample in seen.samples])
    fits = [fit(seen, shipped, _PULL, seen_folds != fold) for fold in range(folds.max() + 1)]
    return _error(timings, held_out_predictions(timings, folds, fits))


def _error(timings: Timings, predicted_us: Floats) -> float:
    return float(np.average(np.abs(np.log(predicted_us / timings.time_us)), weights=timings.weights()))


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

"""Fits the model to a user's own measurements, and keeps the fit only where it predicts better."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from statistics import median

import numpy as np

from db import Database, Measurement, Status, answer_rows, answers, calibrations, measurements
from search_spaces import Soc, Target
from search_spaces.soc import soc_from_key
from search_spaces.table import Floats
from tuner.cost_model.fitting import Sample, Timings, fit, fits_without, held_out_predictions
from tuner.cost_model.model import FORM
from tuner.cost_model.parameters import shipped_parameters
from tuner.outdated import outdated, renewal
from tuner.predictions import Models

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
    """Of the shipped model."""
    error_after: float | None = None
    kept: bool = False
    recomputed: int = 0
    """The predicted answers that were made again."""


def calibrate(db: Database, soc: Soc) -> Calibration:
    """A fit that does not beat the shipped one is dropped, and whatever was stored stays."""
    with db.read() as connection:
        samples = _samples(list(measurements.of_soc(connection, soc, status=Status.OK)))
    result = Calibration(soc.name, len({sample.target.problem for sample in samples}), len(samples))
    if result.problems >= LEAST_PROBLEMS:
        timings, shipped = Timings.of(samples), shipped_parameters()
        folds = timings.folds(min(_FOLDS, result.problems))
        before = _error(timings, timings.predict(shipped))
        after = _error(
            timings, held_out_predictions(timings, folds, fits_without(timings, folds, shipped, _PULL))
        )
        result = replace(result, error_before=before, error_after=after, kept=after < before)
        if result.kept:
            with db.write() as connection:
                calibrations.save(connection, soc.name, FORM, asdict(fit(timings, shipped, _PULL)))
    return replace(result, recomputed=_renew_predictions(db, soc))


def _renew_predictions(db: Database, soc: Soc) -> int:
    models = Models.load(db)
    with db.read() as connection:
        rows = outdated(answer_rows.since(connection, -1), models)
    work = [
        redo for row in rows if soc_from_key(row.soc).name == soc.name and (redo := renewal(db, models, row))
    ]
    for redo in work:
        answer = redo()
        with db.write() as connection:
            answers.save(connection, [answer])
    return len(work)


def _error(timings: Timings, predicted_us: Floats) -> float:
    return float(np.average(np.abs(np.log(predicted_us / timings.time_us)), weights=timings.weights()))


def _samples(rows: list[Measurement]) -> list[Sample]:
    """The median time of each legal tiling, for the most recently measured ones."""
    times: defaultdict[tuple[Target, tuple[int, ...]], list[float]] = defaultdict(list)
    for row in rows:
        target = Target(row.soc, row.kernel, row.problem, row.l2 or "cold")
        if row.tiling and row.time_us and not row.kernel.refusal(row.problem, row.soc):
            times[target, tuple(row.tiling[name] for name in row.kernel.knob_names)].append(row.time_us)
    samples = (
        Sample(target, dict(zip(target.kernel.knob_names, knobs, strict=True)), median(each))
        for (target, knobs), each in list(times.items())[-_MOST_SAMPLES:]
    )
    return [sample for sample in samples if not sample.target.violations(sample.tiling)]

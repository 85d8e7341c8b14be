"""Fits the model's parameters to timings. The shipped fit and a user's calibration both come from here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, fields, is_dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from search_spaces import Problem, Table, Target, Tiling
from search_spaces.table import Bools, Floats, Ints
from tuner.cost_model.parameters import BOUNDS, Parameters
from tuner.cost_model.timing import timing
from tuner.cost_model.work import Work, count_work

NEAR = 2
"""A tiling within this factor of the best known time is one that a search might really choose."""
_FAR_WEIGHT = 0.35
_MOST_ROWS = 30
"""No problem weighs more than this many rows."""
_NOISE = 0.08
"""The log error at which the loss turns from squared to linear."""

_LOW, _HIGH = np.log(list(BOUNDS.values())).T


@dataclass(frozen=True)
class Sample:
    target: Target
    tiling: Tiling
    time_us: float
    vendor_us: float | None = None


@dataclass(frozen=True)
class Timings:
    """Samples whose work has been counted, in groups of one target."""

    samples: list[Sample]
    work: Work
    time_us: Floats
    group: Ints
    near: Bools

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> "Timings":
        by_target: defaultdict[Target, list[Sample]] = defaultdict(list)
        for sample in samples:
            by_target[sample.target].append(sample)
        groups = list(by_target.values())
        ordered = [sample for group in groups for sample in group]
        works = [
            count_work(target.schedule(Table.of([s.tiling for s in group])), target.soc, target.l2)
            for target, group in by_target.items()
        ]
        sizes = [len(group) for group in groups]
        best = np.repeat(
            [min(min(s.time_us, s.vendor_us or np.inf) for s in group) for group in groups], sizes
        )
        time_us = np.array([sample.time_us for sample in ordered])
        return cls(
            ordered,
            _joined(works, sizes),
            time_us,
            np.repeat(np.arange(len(groups)), sizes),
            time_us <= NEAR * best,
        )

    def predict(self, parameters: Parameters) -> Floats:
        return timing(self.work, parameters).time_us

    def weights(self) -> Floats:
        """Rows far from their problem's best count less, and no problem outweighs the others."""
        weight = np.where(self.near, 1, _FAR_WEIGHT)
        capped: Floats = (
            weight * _MOST_ROWS / np.maximum(np.bincount(self.group, weight), _MOST_ROWS)[self.group]
        )
        return capped

    def folds(self, count: int, seed: int = 0) -> Ints:
        """A fold for each sample. All timings of one problem share a fold, whatever their kernel or chip."""
        numbers: dict[Problem, int] = {}
        problem = [numbers.setdefault(sample.target.problem, len(numbers)) for sample in self.samples]
        folds: Ints = np.random.default_rng(seed).permutation(len(numbers))[problem] % count
        return folds


def fit(timings: Timings, prior: Parameters, pull: float, used: Bools | None = None) -> Parameters:
    """Least robust log error, both as it is and centred on each problem, which is what ranks its tilings.

    Moving a parameter from `prior` by a factor of e costs as much as `pull` rows that are 10% off.
    """
    group, weight = timings.group, timings.weights() * (1 if used is None else used)
    totals = np.maximum(np.bincount(group, weight), 1e-9)
    start = np.clip(np.log(astuple(prior)), _LOW + 1e-6, _HIGH - 1e-6)

    def residuals(logs: Floats) -> Floats:
        error = np.log(timings.predict(Parameters(*np.exp(logs))) / timings.time_us)
        errors = np.stack([error, error - (np.bincount(group, weight * error) / totals)[group]])
        softened = errors * np.sqrt(2 * weight / (1 + np.hypot(1, errors / _NOISE)))
        return np.concatenate([softened.ravel(), 0.1 * np.sqrt(pull) * (logs - start)])

    found = least_squares(residuals, start, bounds=(_LOW, _HIGH), ftol=1e-4, max_nfev=40)
    return Parameters(*(float(f"{value:.4g}") for value in np.exp(found.x)))


def fits_without(timings: Timings, folds: Ints, prior: Parameters, pull: float) -> list[Parameters]:
    """For each fold, the fit that has seen none of it."""
    return [fit(timings, prior, pull, folds != fold) for fold in range(folds.max() + 1)]


def held_out_predictions(timings: Timings, folds: Ints, fits: Sequence[Parameters]) -> Floats:
    predictions: Floats = np.stack([timings.predict(each) for each in fits])[folds, np.arange(len(folds))]
    return predictions


def _joined(parts: Sequence[Any], rows: Sequence[int]) -> Any:
    """Joins like dataclasses of arrays along the candidates. Cores that a part lacks get no work."""
    if is_dataclass(parts[0]):
        kind: Any = type(parts[0])
        return kind(*(_joined([getattr(part, item.name) for part in parts], rows) for item in fields(kind)))
    shape = np.max([np.shape(part)[:-1] for part in parts], axis=0).astype(int)
    joined = np.zeros((*shape, sum(rows)))
    for part, end, count in zip(parts, np.cumsum(rows), rows, strict=True):
        joined[(*map(slice, np.shape(part)[:-1]), slice(end - count, end))] = part
    return joined

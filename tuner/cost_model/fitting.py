"""Fits the model's parameters to timings. The shipped fit and a user's calibration both come from here."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from search_spaces import Table, Target, Tiling
from search_spaces.table import Bools, Floats, Ints
from tuner.cost_model.facts import facts_of
from tuner.cost_model.intervals import spread_of
from tuner.cost_model.parameters import BOUNDS, Parameters
from tuner.cost_model.scoring import score

NEAR = 2
"""A tiling within this factor of the best known time is one that a search might really choose."""
_FAR_WEIGHT, _UNSURE_WEIGHT = 0.35, 0.5
_MOST_ROWS = 30
"""No problem weighs more than this many rows."""
_MOST_IN_SPREAD = 10
_NOISE = 0.08
"""The log error at which the loss turns from squared to linear."""
_RANKING_WEIGHT = 3.0
"""How much more the errors between tilings of one problem count than the errors themselves."""


@dataclass(frozen=True)
class Sample:
    target: Target
    tiling: Tiling
    time_us: float
    vendor_us: float | None = None
    origin: str = ""
    """Who measured it. Only timings of one origin are ranked against each other."""
    estimated: bool = False
    """Whether its tiling was worked out and not recorded, so that another may have run."""
    stand_in: bool = False
    """Whether it timed some other kernel, which this target and tiling describe."""


@dataclass(frozen=True)
class Timings:
    """Samples as the compiled model takes them, in groups of one target and origin."""

    samples: list[Sample]
    problems: NDArray[Any]
    schedules: NDArray[Any]
    time_us: Floats
    group: Ints
    near: Bools

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> "Timings":
        groups: defaultdict[tuple[Target, int, str], list[Sample]] = defaultdict(list)
        for sample in samples:
            groups[sample.target, sample.target.problem.loaded_groups, sample.origin].append(sample)
        problems, schedules, best = [], [], []
        for group in groups.values():
            target = group[0].target
            s = target.schedule(Table.of([sample.tiling for sample in group]))
            problems.append(facts_of(target.soc, target.l2, s.problem))
            schedules.append(s.rows)
            best.append(min(min(sample.time_us, sample.vendor_us or np.inf) for sample in group))
        ordered = [sample for group in groups.values() for sample in group]
        number = np.repeat(np.arange(len(groups)), [len(group) for group in groups.values()])
        time_us = np.array([sample.time_us for sample in ordered])
        near = time_us <= NEAR * np.array(best)[number]
        return cls(
            ordered, np.concatenate(problems)[number], np.concatenate(schedules), time_us, number, near
        )

    def take(self, kept: Bools) -> "Timings":
        samples = [self.samples[row] for row in np.flatnonzero(kept)]
        arrays = ("problems", "schedules", "time_us", "group", "near")
        return replace(self, samples=samples, **{name: getattr(self, name)[kept] for name in arrays})

    def predict(self, parameters: Parameters) -> Floats:
        return score(self.problems, parameters, self.schedules)

    def weights(self) -> Floats:
        """Weigh rows far from their problem's best less, and let no problem outweigh the others."""
        weight = np.where(self.near, 1, _FAR_WEIGHT)
        capped = weight * _MOST_ROWS / np.maximum(np.bincount(self.group, weight), _MOST_ROWS)[self.group]
        weights: Floats = capped * [_UNSURE_WEIGHT if s.estimated or s.stand_in else 1 for s in self.samples]
        return weights

    def folds(self, count: int, seed: int = 0) -> Ints:
        """Give each sample a fold. All timings of one shape share it, whatever their type, kernel or chip."""
        numbers: dict[str, int] = {}
        shape = [numbers.setdefault(sample.target.problem.shape, len(numbers)) for sample in self.samples]
        folds: Ints = np.random.default_rng(seed).permutation(len(numbers))[shape] % count
        return folds

    def spreads(self, held_out_us: Floats) -> dict[str, float]:
        """Give each kernel's spread, from predictions that had not seen their problems."""
        kernels = np.array([sample.target.kernel.name for sample in self.samples])
        # A problem with many tilings speaks with only a few of them.
        place = np.arange(len(self.group)) - np.searchsorted(self.group, self.group)
        kept = place % np.ceil(np.bincount(self.group) / _MOST_IN_SPREAD)[self.group] == 0
        kept &= np.array([not sample.estimated for sample in self.samples], dtype=np.bool_)
        return {
            str(kernel): spread_of(held_out_us[rows], self.time_us[rows])
            for kernel in np.unique(kernels[kept])
            for rows in [kept & (kernels == kernel)]
        }


def fit(timings: Timings, prior: Parameters, pull: float, held: Collection[str] = ()) -> Parameters:
    """Find the least robust log error, both as it is and centred on each problem, which ranks its tilings.

    Moving a parameter from `prior` by a factor of e costs as much as `pull` rows that are 10% off. Those
    that are `held` do not move.
    """
    if not timings.samples:
        return prior
    group, weight = timings.group, timings.weights()
    totals = np.maximum(np.bincount(group, weight), 1e-9)
    free = [name for name in BOUNDS if name not in held]
    low, high = np.log([BOUNDS[name] for name in free]).T
    start = np.clip(np.log([getattr(prior, name) for name in free]), low + 1e-6, high - 1e-6)

    def residuals(logs: Floats) -> Floats:
        trial = replace(prior, **dict(zip(free, np.exp(logs), strict=True)))
        error = np.log(timings.predict(trial) / timings.time_us)
        errors = np.stack([error, error - (np.bincount(group, weight * error) / totals)[group]])
        softened = errors * np.sqrt(2 * weight / (1 + np.sqrt(1 + np.square(errors / _NOISE))))
        softened[1] *= np.sqrt(_RANKING_WEIGHT)
        return np.concatenate([softened.ravel(), 0.1 * np.sqrt(pull) * (logs - start)])

    found = np.exp(least_squares(residuals, start, bounds=(low, high), ftol=3e-4, max_nfev=40).x)
    return replace(prior, **{name: float(f"{value:.4g}") for name, value in zip(free, found, strict=True)})

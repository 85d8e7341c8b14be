"""A Gaussian process over the rows of an integer table.

Two rows are alike by how far apart each of their knobs is. How much each knob matters is learnt from
the results, pulled toward "a little", so that a handful of results cannot mislead it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize

from search_spaces.table import Floats, Ints, Table

_LEVEL_VARIANCE = 25.0
"""Of an offset that all rows share. It is wide: a constant error says nothing about the order."""
_CHANGE = 0.3
"""The part of a knob's distance that any change has: 112 and 128 are near in size, and not in alignment."""
_TOTAL_WEIGHT = 2.0
_NOISE = 0.03
_LOG_DOUBT = 1.0


class Distances:
    """How far apart two rows are, from 0 to 1 for each knob that varies."""

    def __init__(self, table: Table) -> None:
        self.rows = len(table)
        self._knobs: list[tuple[Floats, Ints]] = []
        for column in table.columns.values():
            values, codes = np.unique(column, return_inverse=True)
            if len(values) > 1:
                self._knobs.append((np.linspace(0, 1, len(values)), codes))

    def __len__(self) -> int:
        return len(self._knobs)

    def among(self, rows: Ints) -> Floats:
        """Give the distances between these rows, as one square matrix for each knob."""
        gaps = [_gaps(places[codes[rows]], places[codes[rows]]) for places, codes in self._knobs]
        return np.reshape(gaps, (len(self), len(rows), len(rows)))

    def weighted(self, rows: Ints, weights: Floats) -> Floats:
        """Give the distance from every row of the table to each of these, summed over the knobs."""
        total = np.zeros((self.rows, len(rows)))
        for (places, codes), weight in zip(self._knobs, weights, strict=True):
            total += (weight * _gaps(places, places[codes[rows]]))[codes]
        return total


def _gaps(a: Floats, b: Floats) -> Floats:
    gap = np.abs(a[:, None] - b)
    mixed: Floats = (1 - _CHANGE) * gap + _CHANGE * (gap > 0)
    return mixed


@dataclass(frozen=True)
class _Fit:
    weights: Floats
    signal: float
    noise: float

    @classmethod
    def from_logs(cls, logs: Floats) -> "_Fit":
        values = np.exp(logs)
        return cls(values[2:], values[0], values[1])


class Posterior:
    """The `mean` and `variance` of every row, given values at some rows whose spread is about 1.

    `trend` is a column along which the values may slope.
    """

    def __init__(
        self, distances: Distances, trend: Floats, rows: Ints, values: Floats, rng: np.random.Generator
    ) -> None:
        self._distances, self._trend = distances, trend
        values = values - (level := float(np.median(values)))
        self._fit = _fit(distances.among(rows), _linear(trend[rows], trend[rows]), values, rng)
        cross = self._covariance(rows)
        factor = cholesky(cross[rows] + self._fit.noise * np.eye(len(rows)), lower=True)
        self._explained = solve_triangular(factor, cross.T, lower=True, check_finite=False)
        self._expected: list[Floats] = []
        self.mean: Floats = level + solve_triangular(factor, values, lower=True) @ self._explained
        unexplained = self._fit.signal + _LEVEL_VARIANCE + trend**2
        self.variance: Floats = unexplained - np.einsum("ij,ij->j", self._explained, self._explained)

    def expect(self, row: int) -> None:
        """Take a result as on its way: rows like it become less worth asking for."""
        shared = self._covariance(np.array([row]))[:, 0] - self._explained[:, row] @ self._explained
        shared -= sum(earlier * earlier[row] for earlier in self._expected)
        self._expected.append(shared / np.sqrt(self.variance[row] + self._fit.noise))
        self.variance = self.variance - self._expected[-1] ** 2

    def _covariance(self, rows: Ints) -> Floats:
        alike = np.exp(-self._distances.weighted(rows, self._fit.weights))
        return self._fit.signal * alike + _linear(self._trend, self._trend[rows])


def _linear(a: Floats, b: Floats) -> Floats:
    return _LEVEL_VARIANCE + np.outer(a, b)


def _fit(gaps: Floats, linear: Floats, values: Floats, rng: np.random.Generator) -> _Fit:
    """Find the most probable fit. The prior's centre is drawn anew, so no one guess rules every batch."""
    knobs, identity = len(gaps), np.eye(len(values))
    centre = np.log([1.0, _NOISE, *[_TOTAL_WEIGHT / max(knobs, 1)] * knobs])
    centre += rng.normal(0, _LOG_DOUBT / 2, len(centre))

    def loss(logs: Floats) -> tuple[float, Floats]:
        fit = _Fit.from_logs(logs)
        alike = fit.signal * np.exp(-np.tensordot(fit.weights, gaps, 1))
        factor = cho_factor(alike + linear + fit.noise * identity, check_finite=False)
        inverse = cho_solve(factor, identity, check_finite=False)
        solved = inverse @ values
        slack = (inverse - np.outer(solved, solved)) / 2
        by_weight = -fit.weights * np.tensordot(gaps, slack * alike, 2)
        gradient = np.array([np.sum(slack * alike), fit.noise * np.trace(slack), *by_weight])
        pull = (logs - centre) / _LOG_DOUBT
        misfit = values @ solved / 2 + np.log(np.diag(factor[0])).sum()
        return misfit + pull @ pull / 2, gradient + pull / _LOG_DOUBT

    bounds = [(middle - 6, middle + 6) for middle in centre]
    return _Fit.from_logs(minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-4).x)

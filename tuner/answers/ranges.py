"""Covers the Ms of a layer with a few tilings, each good over a range of M by the model."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np

from db import Answer
from search_spaces import Kernel, Table, Target, Tiling
from search_spaces.dtypes import FRACTAL_ROWS
from search_spaces.kinds import largest_m, refuses_shape, with_m
from search_spaces.problem import MAX_DIMENSION
from search_spaces.table import Floats, round_up
from tuner.cost_model import CostModel

Span = tuple[int, int]
"""The first M and the last."""

SPANS: tuple[Span, ...] = ((1, 512), (513, 4096), (4097, MAX_DIMENSION))
"""Each is covered by itself, so that a server's decode steps do not wait for the Ms of its prefill."""
MAX_LOSS = 0.015
_LAST_SAMPLE = 65536
"""Beyond it there are so many waves that the best tiling hardly changes."""
_WIDE_GAP, _LAST_DENSE_SEARCH = 1.32, 4096
"""Up to that M, both halves of an interval that spans more than this factor are searched too."""
_FINEST_SEARCH = 1.05
"""Halving goes on down to this factor wherever a search finds a better tiling than its neighbours'."""
_STEP_ROUNDS, _STEPS_PER_ROUND = 3, 10
_GRID_RATIO = 1.008
"""Task counts step only after a multiple of 16. This meets each one up to 2,000, and a share beyond."""
_CONTENDER = 1.03
"""Between two Ms, a kernel is searched only if it is within this of the best at one of them."""
_SHORT_M, _SHORT_STEP = 64, 4
"""A few rows are a large share of a short M, so its steps are finer than 16."""
_SHORT_ROW = 512

Search = Callable[[Target], Answer | None]
"""Gives the best tiling at one M with its predicted time, if there is any."""


@dataclass(frozen=True)
class Range:
    """It starts after the previous range's last M. With no tiling it is a gap, as where Ms are refused."""

    last_m: int
    kernel: Kernel | None
    tiling: Tiling | None


@dataclass(frozen=True)
class Cover:
    """The ranges of one span, and the predicted time of their tilings at the end of each cell of Ms."""

    first_m: int
    ranges: list[Range]
    cell_ends: list[int]
    cell_us: list[float]
    """Those of the last cell are at `last_sample`."""
    last_sample: int

    def range_at(self, m: int) -> Range:
        return self.ranges[bisect_left(self.ranges, m, key=lambda each: each.last_m)]

    def time_us(self, m: int) -> float:
        """Give the time of M's cell. Beyond the last sample it grows with M."""
        return self.cell_us[bisect_left(self.cell_ends, m)] * max(1, m / self.last_sample)


def span_of(m: int) -> Span:
    return next(span for span in SPANS if m <= span[1])


def spans_of(layer: Target) -> list[Span]:
    """Give the spans that the layer's size leaves room for."""
    return [span for span in SPANS if span[0] <= largest_m(layer.problem)]


def cover(
    model: CostModel,
    known: Mapping[Target, Sequence[Tiling]],
    search: Search,
    span: Span,
    *,
    coarse: bool = False,
    guarded: bool = False,
) -> Cover:
    """Cover a span with the kernels in `known`, which gives for each any tilings worth trying.

    The search runs at some dozens of Ms. Its winners are then all scored on a dense grid of M, and
    neighbouring cells merge while one tiling stays within `MAX_LOSS` of the best of them in each. With
    `guarded`, the reader checks by itself which Ms a kernel refuses, so those leave no gap.
    """
    first, last = span[0], min(span[1], largest_m(next(iter(known)).problem))
    top = min(last, _LAST_SAMPLE)
    winners = _search_span(model, list(known), search, first, top, coarse)
    samples = sorted({*winners, *(() if coarse else _fine_grid(first, top))})
    ends = [*samples[:-1], last]
    pool = _Pool(partial(_cell_times, model, first=first, samples=samples, last=last, guarded=guarded))
    contenders = {layer for at in winners.values() for layer in _contenders(at)}
    for layer, tilings in known.items():
        # With a transposed A, the kernels that win at the Ms that were searched may refuse those between.
        if tilings or layer in contenders or layer.problem.trans_a:
            pool.add(layer, [*tilings, *(at[layer][0] for at in winners.values() if layer in at)])
    if not coarse and pool.choices:
        _search_after_steps(pool, search, samples)
    times = np.hstack([*pool.columns, np.full((len(samples), 1), np.inf)])
    choices = [*((layer.kernel, tiling) for layer, tiling in pool.choices), (None, None)]
    times[np.isinf(times).all(axis=1), -1] = 1.0  # Where nothing is legal, the gap wins.
    ranges: list[Range] = []
    cell_us: list[float] = []
    for end, column in _merged(times / times.min(axis=1, keepdims=True)):
        ranges.append(Range(ends[end], *choices[column]))
        cell_us += times[len(cell_us) : end + 1, column].tolist()
    return Cover(first, ranges, ends, cell_us, samples[-1])


def joined(covers: Sequence[Cover]) -> list[Range]:
    """Give the ranges of successive spans as one list, in which equal neighbours are one range."""
    ranges = [each for part in covers for each in part.ranges]
    kept = [a for a, b in pairwise(ranges) if (a.kernel, a.tiling) != (b.kernel, b.tiling)]
    return [*kept, ranges[-1]]


_Winners = dict[Target, tuple[Tiling, float]]
"""At one M, the best tiling of each kernel that was searched, and its time."""


def _search_span(
    model: CostModel, layers: list[Target], search: Search, first: int, top: int, coarse: bool
) -> dict[int, _Winners]:
    """Search at the powers of two, and then between two Ms while they are far apart or that pays."""

    def search_at(m: int, among: Sequence[Target]) -> _Winners:
        found = {layer: search(with_m(layer, m)) for layer in among}
        return {layer: (best.tiling, best.time_us) for layer, best in found.items() if best and best.tiling}

    winners = {m: search_at(m, layers) for m in _grid(first - 1, top, 8 if coarse else 2)}
    pending = [] if coarse else list(pairwise(winners))
    while pending:
        low, high = pending.pop()
        # Off centre, since a tiling that suits a round M suits its simple fractions too.
        middle = round_up(low + (high - low) * 3 // 7, _SHORT_STEP if high <= _SHORT_M else FRACTAL_ROWS)
        if middle < high and high > low * _FINEST_SEARCH:
            pools: defaultdict[Target, list[Tiling]] = defaultdict(list)
            for at in (winners[low], winners[high]):
                for layer in _contenders(at):
                    pools[layer].append(at[layer][0])
            winners[middle] = search_at(middle, list(pools))
            own_us = min((time_us for _, time_us in winners[middle].values()), default=np.inf)
            others = (model.predict_across(layer, Table.of(pool), [middle]) for layer, pool in pools.items())
            is_wide = high > low * _WIDE_GAP and low < _LAST_DENSE_SEARCH
            if is_wide or all(times.min() > own_us * (1 + MAX_LOSS / 2) for times in others):
                pending += [(low, middle), (middle, high)]
    # The M before the span was searched only as the start of the first interval.
    if (before := winners.pop(first - 1, {})) and not coarse:
        start = min(round_up(first, FRACTAL_ROWS), top)
        winners.setdefault(start, search_at(start, _contenders(before)))
    return winners


@dataclass
class _Pool:
    """The tilings that ranges are chosen from, with a column of times for each and a row for each cell."""

    score: Callable[[Target, Table], Floats]
    choices: list[tuple[Target, Tiling]] = field(default_factory=list)
    columns: list[Floats] = field(default_factory=list)

    def add(self, layer: Target, tilings: Sequence[Tiling]) -> None:
        held = [tiling for other, tiling in self.choices if other is layer]
        if new := [tiling for tiling in tilings if tiling not in held]:
            table = Table.of(new).distinct()
            self.columns.append(self.score(layer, table))
            self.choices += [(layer, tiling) for tiling in table]


def _search_after_steps(pool: _Pool, search: Search, samples: list[int]) -> None:
    """Search where the pool's best time steps up faster than M grows: another tile may save a wave."""
    searched = np.zeros(len(samples) - 1, np.bool_)
    for _ in range(_STEP_ROUNDS):
        times = np.hstack(pool.columns)
        with np.errstate(invalid="ignore"):  # Between two gaps.
            steps = np.diff(np.log(times.min(axis=1) / samples))
        steps[searched | ~np.isfinite(steps)] = 0
        found: defaultdict[Target, list[Tiling]] = defaultdict(list)
        for before in np.argsort(-steps, kind="stable")[:_STEPS_PER_ROUND]:
            if steps[before] > MAX_LOSS:
                searched[before], layer = True, pool.choices[times[before].argmin()][0]
                if (best := search(with_m(layer, samples[before + 1]))) and best.tiling:
                    found[layer].append(best.tiling)
        for layer, tilings in found.items():
            pool.add(layer, tilings)


def _contenders(at: _Winners) -> list[Target]:
    best_us = min((time_us for _, time_us in at.values()), default=0)
    return [layer for layer, (_, time_us) in at.items() if time_us <= _CONTENDER * best_us]


def _grid(first: int, top: int, ratio: float) -> list[int]:
    points = [min(round_up(first, FRACTAL_ROWS) if first > 1 else FRACTAL_ROWS // 4, top)]
    while points[-1] < top:
        points.append(min(round_up(int(points[-1] * ratio) + (ratio < 2), FRACTAL_ROWS), top))
    return points


def _fine_grid(first: int, top: int) -> list[int]:
    """Give the Ms at which tilings are scored."""
    short = range(round_up(first, _SHORT_STEP), min(top, _SHORT_M), _SHORT_STEP)
    return [*short, *_grid(first, top, _GRID_RATIO)]


def _cell_times(
    model: CostModel, layer: Target, pool: Table, first: int, samples: list[int], last: int, guarded: bool
) -> Floats:
    """Predict each tiling at each cell's sample. It takes for ever if illegal at any M of the cell."""
    kernel, soc, p = layer.kernel, layer.soc, layer.problem
    times = model.predict_across(layer, pool, samples)
    legal = np.isfinite(times)
    # A rule that depends on M holds over one stretch of it, so two legal samples speak for all between.
    newly_legal = (legal & ~np.vstack([np.zeros(len(pool), np.bool_), legal[:-1]])).any(axis=1)
    # Where A is not transposed, a kernel that takes both ends of the span takes all between.
    extremes = (p.with_shape(m, p.n, p.k) for m in (first, last))
    may_refuse = not guarded and (p.trans_a or any(refuses_shape(kernel, q, soc) for q in extremes))
    for cell, (before, end) in enumerate(pairwise([first - 1, *samples[:-1], last])):
        # Only for a short, transposed A does a rule on padding depend on what divides M.
        is_short = p.trans_a and end <= _SHORT_ROW
        ms = range(before + 1, end + 1) if is_short else (before + 1, end)
        needs_rules = is_short or newly_legal[cell] or end != samples[cell]
        for m in ms if needs_rules or may_refuse else ():
            q = p.with_shape(m, p.n, p.k)
            if may_refuse and refuses_shape(kernel, q, soc):
                times[cell] = np.inf
                break
            if needs_rules:
                times[cell, ~kernel.legal(q, soc, kernel.resized(q, soc, pool))] = np.inf
    return times


def _merged(slowdowns: Floats) -> list[tuple[int, int]]:
    """Give the last cell of each range and its column. Taking the longest run each time gives the fewest."""
    ranges, first = [], 0
    while first < len(slowdowns):
        reach = np.logical_and.accumulate(slowdowns[first:] < 1 + MAX_LOSS).sum(axis=0)
        end = first + int(reach.max())
        total = np.where(reach == reach.max(), slowdowns[first:end].sum(axis=0), np.inf)
        ranges.append((end - 1, int(total.argmin())))
        first = end
    return ranges

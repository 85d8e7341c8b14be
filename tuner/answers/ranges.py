"""Covers every M of a problem with a few tilings, each good over a range of M by the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from search_spaces import Table, Target, Tiling
from search_spaces.dtypes import FRACTAL_ROWS
from search_spaces.kinds import largest_m, with_m
from search_spaces.table import Floats, round_up
from tuner.cost_model import CostModel

MAX_LOSS = 0.02
_LAST_SAMPLE = 65536
"""Beyond it there are so many waves that the best tiling hardly changes."""
_SHORT_ROW = 512
_FINEST_SEARCH = 1.08
_GRID_RATIO = 1.008
"""Task counts step only after a multiple of 16. This meets each one up to 2,000, and a share beyond."""

Search = Callable[[Target], Tiling]


@dataclass(frozen=True)
class Range:
    """From the M after the previous range's last."""

    last_m: int
    tiling: Tiling


def cover(
    model: CostModel, target: Target, search: Search, known: Sequence[Tiling], *, coarse: bool = False
) -> list[Range]:
    """Give ranges for all M. One of the `known` tilings has to be legal for every M.

    The search runs at a few dozen Ms. Its winners are then all scored on a dense grid of M, and neighbouring
    cells merge while one tiling stays within `MAX_LOSS` of the best of them in each.
    """
    top = min(largest_m(target.problem), _LAST_SAMPLE)
    winners = {m: search(with_m(target, m)) for m in _grid(top, 8 if coarse else 2)}
    pending = [] if coarse else list(pairwise(winners))
    while pending:
        low, high = pending.pop()
        # Off centre, since a tiling that suits a round M suits its simple fractions too.
        middle = round_up(low + (high - low) * 3 // 7, FRACTAL_ROWS)
        if middle < high and high > low * _FINEST_SEARCH:
            winners[middle] = search(with_m(target, middle))
            own, *others = _times(model, target, Table.of([winners[m] for m in (middle, low, high)]), middle)
            if min(others) > own * (1 + MAX_LOSS / 2):
                pending += [(low, middle), (middle, high)]
    pool = Table.of([*known, *winners.values()]).distinct()
    samples = sorted({*winners, *(() if coarse else _grid(top, _GRID_RATIO))})
    ends = [*samples[:-1], largest_m(target.problem)]
    times = np.array([_times(model, target, pool, m) for m in samples])
    for cell, (before, last) in enumerate(pairwise([0, *ends])):
        # The rules that depend on M hold over one stretch of it, so a cell's ends speak for all between.
        # Only for a short, transposed A does a rule on padding depend on what divides M.
        is_short = target.problem.trans_a and last <= _SHORT_ROW
        for edge in set(range(before + 1, last + 1) if is_short else (before + 1, last)) - {samples[cell]}:
            t = with_m(target, edge)
            times[cell, ~t.kernel.legal(t.problem, t.soc, t.kernel.resized(t.problem, t.soc, pool))] = np.inf
    return [
        Range(ends[last], pool.row(row)) for last, row in _merged(times / times.min(axis=1, keepdims=True))
    ]


def _grid(top: int, ratio: float) -> list[int]:
    points = [min(FRACTAL_ROWS // 4, top)]
    while points[-1] < top:
        points.append(min(round_up(int(points[-1] * ratio) + (ratio < 2), FRACTAL_ROWS), top))
    return points


def _times(model: CostModel, target: Target, pool: Table, m: int) -> Floats:
    """Infinite where a tiling is illegal at that M."""
    t = with_m(target, m)
    table = t.kernel.resized(t.problem, t.soc, pool)
    legal = t.kernel.legal(t.problem, t.soc, table)
    times = np.full(len(pool), np.inf)
    times[legal] = model.predict(t, table.take(legal))
    return times


def _merged(slowdowns: Floats) -> list[tuple[int, int]]:
    """The last cell of each range and its tiling's row. Taking the longest run each time gives the fewest."""
    ranges, first = [], 0
    while first < len(slowdowns):
        reach = np.logical_and.accumulate(slowdowns[first:] < 1 + MAX_LOSS).sum(axis=0)
        end = first + int(reach.max())
        total = np.where(reach == reach.max(), slowdowns[first:end].sum(axis=0), np.inf)
        ranges.append((end - 1, int(total.argmin())))
        first = end
    return ranges

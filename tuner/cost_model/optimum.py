"""The model's best tiling, found without scoring the millions of candidates that cannot win.

A beam search over the kernel's moves. Until the last move the block order is left open where it can be.
An unusual tiling has to lead by more than the model can tell apart, so times are compared with a handicap.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from search_spaces import Refused, Schedule, Table, Target, Tiling
from search_spaces.kernel import Move
from search_spaces.moves import has_quick_form, quick_form
from search_spaces.schedule import Split
from search_spaces.table import Floats
from tuner.cost_model.model import CostModel
from tuner.cost_model.scoring import leading_rows, shape_handicaps

OFF_STOCK = 0.01
"""The handicap of any tiling but the stock one. `beam.py` has those for odd shapes."""
_TIE = 0.002
"""Among predictions within this share of each other, the one with the most stock knobs wins."""


@dataclass(frozen=True)
class _Beam:
    """How many leaders go into a move, and how far behind the best one they may be."""

    width: int
    slack: float


_FIRST, _LAST, _WIDE = _Beam(32, 1.4), _Beam(12, 1.15), _Beam(64, 2)


@dataclass(frozen=True)
class Optimum:
    tiling: Tiling
    time_us: float
    stock_us: float | None
    """Of the stock tiling, or of the kernel's estimate of it."""


def optimum(model: CostModel, target: Target) -> Optimum:
    """Find the fastest tiling, where a lead too small to trust goes to the more ordinary one."""
    stock, moves = expected_stock(target), target.kernel.moves
    seeds = target.kernel.seeds(target.problem, target.soc)
    if len(seeds) and any(map(has_quick_form, moves)):
        # Such a kernel's rows seldom break a rule, so it is cheapest to check only the winner.
        hasty = [quick_form(move) if has_quick_form(move) else _checked(target, move) for move in moves]
        found = _best(model, target, seeds, hasty, stock)
        if found.tiling == stock or not target.violations(found.tiling):
            return found
    seeds = target.keep_legal(seeds)
    if not len(seeds):
        if stock is None:
            raise Refused("kernel", f"{target.kernel.name}: every tiling that it offers here is illegal")
        seeds = Table(stock)
    return _best(model, target, seeds, [_checked(target, quick_form(move)) for move in moves], stock)


def _checked(target: Target, move: Move) -> Move:
    return lambda p, soc, t: target.keep_legal(move(p, soc, t))


def _best(
    model: CostModel, target: Target, seeds: Table, moves: Sequence[Move], stock: Tiling | None
) -> Optimum:
    *_, table = _stages(model, target, seeds, moves, _FIRST, _LAST)
    if stock:
        table = Table.join([Table(stock), table])
    s = target.schedule(table)
    # An exact tie goes to the earlier row, since a later one then gets only its bound.
    weights = _handicaps(table, s, stock) + np.arange(len(table)) * 1e-12
    times = model.times(target, s, slack=1.0, weights=weights)
    best = int((times * weights).argmin())
    return Optimum(table.row(best), float(times[best]), float(times[0]) if stock else None)


def best_tiling(model: CostModel, target: Target) -> tuple[Tiling, float]:
    """Give the optimum's tiling and its predicted time."""
    found = optimum(model, target)
    return found.tiling, found.time_us


def shortlist(model: CostModel, target: Target) -> tuple[Table, Floats]:
    """Give some thousands of distinct legal candidates for a measured search, best first, with their times.

    It holds every output tile at its ordinary settings, and the variations of the promising ones.
    """
    stock, seeds = expected_stock(target), target.keep_legal(target.kernel.seeds(target.problem, target.soc))
    moves = [_checked(target, move) for move in target.kernel.moves]
    stages = list(_stages(model, target, seeds, moves, _WIDE, _WIDE))
    table = Table.join([*stages, Table(stock)] if stock else stages).distinct()
    s = target.schedule(table)
    times = model.times(target, s)
    order = np.argsort(times * _handicaps(table, s, stock), kind="stable")
    return table.take(order), times[order]


def compared_us(model: CostModel, target: Target, table: Table) -> Floats:
    """Give the times with their handicaps, by which the search and the shortlist rank tilings."""
    s = target.schedule(table)
    return model.times(target, s) * _handicaps(table, s, expected_stock(target))


def expected_stock(target: Target) -> Tiling | None:
    """Give the stock tiling, or the kernel's estimate of it. An illegal one, as a user's may be, is None."""
    if stock := target.stock():
        return None if target.violations(stock) else stock
    return target.kernel.estimated_stock(target.problem, target.soc).tiling


def _stages(
    model: CostModel, target: Target, table: Table, moves: Sequence[Move], first: _Beam, last: _Beam
) -> Iterator[Table]:
    p, soc = target.problem, target.soc
    for move in moves if len(table) else ():
        yield table
        s, is_last = target.schedule(table), move is moves[-1]
        beam, weights = last if is_last else first, shape_handicaps(s)
        # Slices of K are whole steps, so only placing them shows which depth shares them out evenly.
        place = is_last and bool(((s.split_k > 1) | (s.split == Split.STREAM)).any())
        costs = model.times(target, s, slack=beam.slack, place=place, weights=weights) * weights
        kept = table.take(leading_rows(s, costs, beam.width, beam.slack))
        table = Table.join([kept, move(p, soc, kept)])
    yield table


def _handicaps(table: Table, s: Schedule, stock: Tiling | None) -> Floats:
    """Give the factor by which each row's time is multiplied before it is compared. The stock's is 1."""
    if stock is None:
        return shape_handicaps(s)
    changed = (table.matrix() != [stock[name] for name in table.columns]).sum(axis=1)
    return np.where(changed, shape_handicaps(s) + OFF_STOCK + changed * (_TIE / len(stock)), 1.0)

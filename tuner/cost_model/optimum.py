"""The model's best tiling, found without scoring the millions of candidates that cannot win.

A beam search over the kernel's moves. Until the last move the block order is left open, which is cheap.
An unusual tiling has to lead by more than the model can tell apart, so times are compared with a handicap.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from search_spaces import Refused, Schedule, Table, Target, Tiling
from search_spaces.kernel import Move
from search_spaces.moves import quick_form
from search_spaces.table import Floats
from tuner.cost_model.model import CostModel
from tuner.cost_model.scoring import NEVER

OFF_STOCK, ODD_TILE, ODD_DEPTH = 0.01, 0.02, 0.005
"""The handicaps: for any tiling but the stock one, and for sides and depths that are no powers of two."""
_TIE = 0.002
"""Among predictions within this share of each other, the one with the most stock knobs wins."""


@dataclass(frozen=True)
class _Beam:
    """How many leaders go into a move, and how far behind the best one they may be."""

    width: int
    slack: float


_FIRST, _LAST, _WIDE = _Beam(32, 1.3), _Beam(12, 1.08), _Beam(64, 2)


@dataclass(frozen=True)
class Optimum:
    tiling: Tiling
    time_us: float
    stock_us: float | None
    """Of the stock tiling, or of the kernel's estimate of it."""


def optimum(model: CostModel, target: Target) -> Optimum:
    """Find the fastest tiling, where a lead too small to trust goes to the more ordinary one."""
    moves = [quick_form(move) for move in target.kernel.moves]
    *_, table = _stages(model, target, moves, _FIRST, _LAST)
    stock = legal_stock(target)
    if stock:
        table = Table.join([Table(stock), table])
    if not len(table):
        raise Refused("kernel", f"{target.kernel.name}: every tiling that it offers here is illegal")
    s = target.schedule(table)
    weights = handicaps(table, s, stock)
    times = model.times(target, s, 1.0, weights)
    best = int(np.argmin(times * weights))
    return Optimum(table.row(best), float(times[best]), float(times[0]) if stock else None)


def best_tiling(model: CostModel, target: Target) -> tuple[Tiling, float]:
    """Give the optimum's tiling and its predicted time."""
    found = optimum(model, target)
    return found.tiling, found.time_us


def shortlist(model: CostModel, target: Target) -> tuple[Table, Floats]:
    """Give some thousands of distinct legal candidates for a measured search, best first, with their times.

    It holds every output tile at its ordinary settings, and the variations of the promising ones.
    """
    stock = legal_stock(target)
    stages = list(_stages(model, target, target.kernel.moves, _WIDE, _WIDE))
    table = Table.join([*stages, Table(stock)] if stock else stages).distinct()
    s = target.schedule(table)
    times = model.times(target, s)
    order = np.argsort(times * handicaps(table, s, stock), kind="stable")
    return table.take(order), times[order]


def legal_stock(target: Target) -> Tiling | None:
    """Give the stock tiling, or the kernel's estimate of it, if it is legal here."""
    stock = target.stock() or target.kernel.estimated_stock(target.problem, target.soc).tiling
    if stock is None or target.violations(stock):
        return None
    return {name: stock[name] for name in target.kernel.knob_names}


def _stages(
    model: CostModel, target: Target, moves: Sequence[Move], first: _Beam, last: _Beam
) -> Iterator[Table]:
    p, soc = target.problem, target.soc
    table = target.keep_legal(target.kernel.seeds(p, soc))
    for move in moves if len(table) else ():
        yield table
        kept = _leaders(model, target, table, last if move is moves[-1] else first)
        table = Table.join([kept, target.keep_legal(move(p, soc, kept))])
    yield table


def _leaders(model: CostModel, target: Target, table: Table, beam: _Beam) -> Table:
    """Give the best row of each of the best ways to cut up the problem, lest one way fill the beam."""
    s = target.schedule(table)
    costs = model.times(target, s, NEVER) * _shape_handicaps(s)
    near = np.flatnonzero(costs <= costs.min() * beam.slack)
    near = near[costs[near].argsort(kind="stable")]
    cuts = ((s.task_m * 1_000_003 + s.task_n) * 1_009 + s.split_k * 4 + s.split)[near]
    best_of_cut = dict(zip(cuts[::-1].tolist(), range(len(near) - 1, -1, -1), strict=True))
    return table.take(near[sorted(best_of_cut.values())[: beam.width]])


def _shape_handicaps(s: Schedule) -> Floats:
    """Give a factor for each row's odd sides and depths. One that spans the whole problem is not odd."""
    p = s.problem
    sides = np.array([s.l0_m, s.l0_n, s.l0_k, s.l1_ka])
    odd = (sides & (sides - 1) != 0) & (sides < [[p.m], [p.n], [p.k], [p.k]])
    factors: Floats = 1 + ODD_TILE * (odd[0] | odd[1]) + ODD_DEPTH * (odd[2] | odd[3])
    return factors


def handicaps(table: Table, s: Schedule, stock: Tiling | None) -> Floats:
    """Give the factor by which each row's time is multiplied before it is compared. The stock's is 1."""
    if stock is None:
        return _shape_handicaps(s)
    changed = (table.matrix() != [stock[name] for name in table.columns]).sum(axis=1)
    return np.where(changed, _shape_handicaps(s) + OFF_STOCK + changed * (_TIE / len(stock)), 1.0)

"""The model's best tiling, found without scoring the millions of candidates that cannot win.

A beam search over the kernel's moves. Until the last move the block order is left open, which is cheap.
The beams are wide enough to keep a tile that only the right order makes the best.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from search_spaces import Table, Target, Tiling
from search_spaces.core_load import EXACT_EDGE_TILES
from search_spaces.table import Floats
from tuner.cost_model.model import CostModel


@dataclass(frozen=True)
class _Beam:
    """How many leaders go into a move, and how far behind the best one they may be."""

    width: int
    slack: float


_FIRST, _LAST, _WIDE = _Beam(48, 1.3), _Beam(32, 1.2), _Beam(64, 2)
_TIE = 0.002
"""Predictions within this share of each other count as equal."""
_EDGE_BUDGET = 8000
"""The edge tiles that are placed on their cores in one go."""


def best_tiling(model: CostModel, target: Target) -> tuple[Tiling, float]:
    """The tiling and its predicted time. Among near ties it is the most ordinary one."""
    *_, table = _stages(model, target, _FIRST, _LAST)
    s = target.schedule(table)
    penalty, times = _penalty(target, table), np.full(len(table), np.inf)
    step = max(_EDGE_BUDGET // int(np.minimum(s.tiles_m + s.tiles_n, EXACT_EDGE_TILES).mean()), 16)
    # Placing a large grid is the costly part, so there the hopeful times say which rows deserve it.
    bounds = model.timing(target, s, any_order=True).time_us * penalty if len(table) > step else penalty
    # The last row, which is the stock tiling where there is one, is always scored.
    order = np.argsort(np.append(bounds[:-1], 0), kind="stable")
    for start in range(0, len(table), step):
        rows = order[start : start + step]
        times[rows] = model.timing(target, s.take(rows)).time_us
        if (times * penalty).min() <= bounds[rows[-1]] * (1 + _TIE):
            break
    best = int(np.argmin(times * penalty))
    return table.row(best), float(times[best])


def shortlist(model: CostModel, target: Target) -> tuple[Table, Floats]:
    """Some thousands of distinct legal candidates for a measured search, fastest first by prediction.

    It holds every output tile at its ordinary settings, and the variations of the promising ones.
    """
    table = Table.join(_stages(model, target, _WIDE, _WIDE)).distinct()
    times = model.predict(target, table)
    order = np.argsort(times * _penalty(target, table), kind="stable")
    return table.take(order), times[order]


def _stages(model: CostModel, target: Target, first: _Beam, last: _Beam) -> Iterator[Table]:
    kernel, p, soc = target.kernel, target.problem, target.soc
    table = target.keep_legal(kernel.seeds(p, soc))
    for move in kernel.moves:
        yield table
        beam = last if move is kernel.moves[-1] else first
        kept = _leaders(model, target, table, beam)
        table = Table.join([target.keep_legal(move(p, soc, kept)), kept])
    stock = target.stock()
    yield Table.join([table, target.keep_legal(Table(stock))]) if stock else table


def _leaders(model: CostModel, target: Target, table: Table, beam: _Beam) -> Table:
    """The best row for each of the best ways to cut up the problem, lest one's variations fill the beam."""
    s = target.schedule(table)
    times = model.timing(target, s, any_order=True).time_us
    order = np.argsort(times * _penalty(target, table), kind="stable")
    cut = (s.task_m * 1_000_003 + s.task_n) * 1_009 + s.split_k
    firsts = np.unique(cut[order], return_index=True)[1]
    leaders = order[np.sort(firsts)[: beam.width]]
    return table.take(leaders[times[leaders] <= times[leaders[0]] * beam.slack])


def _penalty(target: Target, table: Table) -> Floats:
    """A factor on the time: a little for each knob off its stock value; half as much for a power of two."""
    stock = target.stock() or {}
    knobs = np.array(list(table.columns.values()))
    unusual = knobs != np.array([[stock.get(name, -1)] for name in table.columns])
    oddness: Floats = (unusual * np.where(knobs & (knobs - 1), 1, 0.5)).mean(axis=0)
    return 1 + _TIE * oddness

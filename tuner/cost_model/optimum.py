"""The model's best tiling, found without scoring the millions of candidates that cannot win.

A beam search over the kernel's moves. Until the last move the block order is left open, which is cheap
and never hides a tile that the right order would save.
"""

from collections.abc import Iterator

import numpy as np

from search_spaces import Table, Target, Tiling
from search_spaces.table import Floats
from tuner.cost_model.model import CostModel

_BEAM = 24
_LAST_BEAM = 8
_TIE = 0.002
"""Predictions within this share of each other count as equal."""


def best_tiling(model: CostModel, target: Target) -> tuple[Tiling, float]:
    """The tiling and its predicted time. Among near ties it is the most ordinary one."""
    *_, table = _stages(model, target, 1)
    times = model.predict(target, table)
    best = int(np.argmin(_scores(target, table, times)))
    return table.row(best), float(times[best])


def shortlist(model: CostModel, target: Target) -> tuple[Table, Floats]:
    """Some thousands of distinct legal candidates for a measured search, fastest first by prediction.

    It holds every output tile at its ordinary settings, and the variations of the promising ones.
    """
    table = Table.join(_stages(model, target, 3)).distinct()
    times = model.predict(target, table)
    order = np.argsort(_scores(target, table, times), kind="stable")
    return table.take(order), times[order]


def _stages(model: CostModel, target: Target, breadth: int) -> Iterator[Table]:
    kernel, p, soc = target.kernel, target.problem, target.soc
    table = target.keep_legal(kernel.seeds(p, soc))
    for move in kernel.moves:
        yield table
        kept = _leaders(model, target, table, breadth * (_LAST_BEAM if move is kernel.moves[-1] else _BEAM))
        table = Table.join([target.keep_legal(move(p, soc, kept)), kept])
    stock = target.stock()
    yield Table.join([table, target.keep_legal(Table(stock))]) if stock else table


def _leaders(model: CostModel, target: Target, table: Table, count: int) -> Table:
    """The best row for each of the best ways to cut up the problem, lest one's variations fill the beam."""
    s = target.schedule(table)
    times = model.timing(target, s, any_order=True).time_us
    order = np.argsort(_scores(target, table, times), kind="stable")
    cut = (s.task_m * 1_000_003 + s.task_n) * 1_009 + s.split_k
    firsts = np.unique(cut[order], return_index=True)[1]
    return table.take(order[np.sort(firsts)[:count]])


def _scores(target: Target, table: Table, times: Floats) -> Floats:
    """Times, raised a little for each knob off its stock value; half as much for a power of two."""
    stock = target.stock() or {}
    knobs = np.array(list(table.columns.values()))
    unusual = knobs != np.array([[stock.get(name, -1)] for name in table.columns])
    oddness: Floats = (unusual * np.where(knobs & (knobs - 1), 1, 0.5)).mean(axis=0)
    return times * (1 + _TIE * oddness)

"""The model's best tiling, found without scoring the millions of candidates that cannot win."""

import numpy as np

from search_spaces import Table, Target, Tiling
from search_spaces.table import Floats
from tuner.cost_model.model import CostModel

_BEAM = 16
_TIE = 0.002


def best_tiling(model: CostModel, target: Target) -> tuple[Tiling, float]:
    """The tiling and its predicted time. Among near ties it is the most ordinary one."""
    table, times = _beam_search(model, target, _BEAM)[-1]
    best = int(np.argmin(times * (1 + _TIE * _oddness(target, table))))
    return table.row(best), float(times[best])


def shortlist(model: CostModel, target: Target) -> tuple[Table, Floats]:
    """Some thousands of distinct legal candidates for a measured search, fastest first by prediction.

    It holds every output tile at its ordinary settings, and the variations of the promising ones.
    """
    table = Table.join(table for table, _ in _beam_search(model, target, 3 * _BEAM)).distinct()
    times = model.predict(target, table)
    order = np.argsort(times * (1 + _TIE * _oddness(target, table)), kind="stable")
    return table.take(order), times[order]


def _beam_search(model: CostModel, target: Target, width: int) -> list[tuple[Table, Floats]]:
    kernel, p, soc = target.kernel, target.problem, target.soc
    table = target.keep_legal(kernel.seeds(p, soc))
    stages = []
    for move in kernel.moves:
        times = model.predict(target, table, any_order=True)
        stages.append((table, times))
        kept = table.take(np.argsort(times, kind="stable")[:width])
        table = Table.join([target.keep_legal(move(p, soc, kept)), kept])
    if stock := target.stock():
        table = Table.join([table, target.keep_legal(Table(stock))])
    return [*stages, (table, model.predict(target, table))]


def _oddness(target: Target, table: Table) -> Floats:
    """From 0 to 1: the share of knobs off their stock value, a power of two counting half."""
    stock = target.stock() or {}
    odd = [(c != stock.get(name, -1)) * np.where(c & (c - 1), 1, 0.5) for name, c in table.columns.items()]
    mean: Floats = np.mean(odd, axis=0)
    return mean

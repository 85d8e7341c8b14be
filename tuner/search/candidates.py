"""The tilings that a search may measure for one target, and those that it starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import Connection

from db import Answer, Database, winners
from search_spaces import Table, Target, Tiling
from search_spaces.table import Bools, Floats
from tuner.answers.evidence import Key, MeasuredTime, Results, key_of
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel, shortlist
from tuner.runners import Runner
from tuner.search.other_shapes import LEAST_TIMINGS, Timings, relative_times
from tuner.search.sampler import MODEL_DOUBT, OTHER_SHAPES_DOUBT, Doubt
from tuner.search.warm_starts import bank_tilings

_NEIGHBOURS = 3
_NEIGHBOUR_SLACK = 1.3
"""A neighbour's winner is no start where the model rates it this much slower than its own best."""


@dataclass(frozen=True)
class Candidates:
    target: Target
    table: Table
    """Distinct and legal."""
    predicted_us: Floats
    """For a kernel with no model, only their ratios mean anything."""
    starts: list[Tiling]
    """The winner so far, the model's best and the stock tiling."""
    warm_starts: list[Tiling]
    """Imported bank rows, and the winners of neighbouring shapes."""
    has_winner: bool
    other_shapes: Sequence[Timings] = ()
    """What stands in for the model where a kernel has none."""
    may_widen: bool = False

    @property
    def doubt(self) -> Doubt | None:
        """Say how far `predicted_us` can be trusted. None means that it says nothing."""
        if self.target.has_model:
            return MODEL_DOUBT
        return OTHER_SHAPES_DOUBT if self.other_shapes else None

    def widened(self, model: CostModel, timed: Mapping[Key, MeasuredTime]) -> "Candidates":
        """Add the tilings around the best one so far, so that a search can leave a sample of the space."""
        target, best = self.target, min(timed.values(), key=lambda each: each.time_us, default=None)
        if not self.may_widen or best is None or best.tiling is None:
            return self
        nearby = target.kernel.nearby(target.problem, target.soc, best.tiling)
        table = self.table if nearby is None else Table.join([self.table, nearby]).distinct()
        if len(table) == len(self.table):
            return self
        return replace(self, table=table, predicted_us=_predict(model, target, table, self.other_shapes))


def gather(db: Database, model: CostModel, runner: Runner, prediction: Answer) -> Candidates | None:
    """Collect the candidates for a prediction's target. Give None where the runner offers no legal one."""
    target = prediction.target
    kernel, p, soc = target.kernel, target.problem, target.soc
    with db.read() as connection:
        near = winners.nearest(connection, target, _NEIGHBOURS)
        measured = [row.tiling for row in Results.read(connection, target).rows]
        other_shapes = [] if target.has_model else _other_shapes(connection, target, near)
    neighbours = [each.tiling and kernel.completed(each.target.problem, soc, each.tiling) for each in near]
    own = [tiling for tiling, each in zip(neighbours, near, strict=True) if each.target.problem == p]
    banked, stock = bank_tilings(db, target), kernel.estimated_stock(p, soc).tiling
    # The two differ where the model's best has failed, which may have been its host's fault.
    favourites = [predicted_answer(model, target).tiling if measured else None, prediction.tiling]

    knobs = set(kernel.knob_names)
    table = offered = runner.offered(target)
    if table is None:
        named = [*favourites, stock, *banked, *neighbours, *measured]
        whole = Table.of([tiling for tiling in named if tiling and tiling.keys() == knobs])
        listed = shortlist(model, target)[0] if target.has_model else kernel.ordinary_tilings(p, soc)
        table = Table.join([whole, listed])
    table = target.keep_legal(table).distinct()
    if not len(table):
        return None
    predicted_us = _predict(model, target, table, other_shapes)

    def within(tilings: Sequence[Tiling | None], limit_us: float = np.inf) -> list[Tiling]:
        unique = {key_of(tiling): tiling for tiling in tilings if tiling and tiling.keys() == knobs}.values()
        return [tiling for tiling in unique if _holds(table, tiling, predicted_us <= limit_us)]

    best = within(favourites) or [table.row(int(np.argmin(predicted_us)))]
    limit_us = predicted_us.min() * _NEIGHBOUR_SLACK if target.has_model else np.inf
    starts, warm_starts = within([*own, *best, stock]), within(banked) + within(neighbours, limit_us)
    return Candidates(
        target, table, predicted_us, starts, warm_starts, bool(own), other_shapes, offered is None
    )


def _predict(model: CostModel, target: Target, table: Table, other_shapes: Sequence[Timings]) -> Floats:
    if target.has_model:
        return model.predict(target, table)
    return relative_times(table, other_shapes) if other_shapes else np.ones(len(table))


def _other_shapes(connection: Connection, target: Target, near: Sequence[Answer]) -> list[Timings]:
    """Read the timings of the nearest shapes, and this shape's own from before its sources were edited."""
    found = []
    for answer in near:
        is_this_search = answer.target == target and not answer.stale
        times = None if is_this_search else Results.read(connection, answer.target).comparable(answer.target)
        timed = [(each.tiling, each.time_us) for each in times.timed.values() if each.tiling] if times else []
        if len(timed) >= LEAST_TIMINGS:
            tilings, times_us = zip(*timed, strict=True)
            found.append((Table.of(tilings), np.array(times_us)))
    return found


def _holds(table: Table, tiling: Tiling, among: Bools) -> bool:
    equal = [column == tiling[name] for name, column in table.columns.items()]
    return bool((among & np.all(equal, axis=0)).any())

"""The tilings that a search may measure for one target, and those that it starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from db import Answer, Database, winners
from search_spaces import Table, Target, Tiling
from search_spaces.table import Bools, Floats
from tuner.answers.evidence import Results, key_of
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel, shortlist
from tuner.runners import Runner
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
    starts: list[Tiling]
    """The winner so far, the model's best and the stock tiling."""
    warm_starts: list[Tiling]
    """Imported bank rows, and the winners of neighbouring shapes."""
    has_winner: bool


def gather(db: Database, model: CostModel, runner: Runner, prediction: Answer) -> Candidates | None:
    """None where the runner offers no legal tiling."""
    target = prediction.target
    with db.read() as connection:
        near = winners.nearest(connection, target, _NEIGHBOURS)
        measured = [row.tiling for row in Results.read(connection, target).rows]
    near = [
        replace(a, tiling=a.tiling and target.kernel.completed(a.target.problem, target.soc, a.tiling))
        for a in near
    ]
    own = [answer.tiling for answer in near if answer.target.problem == target.problem]
    neighbours = [answer.tiling for answer in near]
    banked = list(bank_tilings(db, target))
    # The two differ where the model's best has failed, which may have been its host's fault.
    favourites = [predicted_answer(model, target).tiling, prediction.tiling]

    knobs = set(target.kernel.knob_names)
    table = runner.offered(target)
    if table is None:
        named = [*favourites, target.stock(), *banked, *neighbours, *measured]
        table = Table.join(
            [
                Table.of([tiling for tiling in named if tiling and tiling.keys() == knobs]),
                shortlist(model, target)[0],
            ]
        )
    table = target.keep_legal(table).distinct()
    if not len(table):
        return None
    predicted_us = model.predict(target, table)

    def within(tilings: Sequence[Tiling | None], limit_us: float = np.inf) -> list[Tiling]:
        unique = {key_of(tiling): tiling for tiling in tilings if tiling and tiling.keys() == knobs}.values()
        return [tiling for tiling in unique if _holds(table, tiling, predicted_us <= limit_us)]

    best = within(favourites) or [table.row(int(np.argmin(predicted_us)))]
    starts = within([*own, *best, target.stock()])
    warm_starts = within(banked) + within(neighbours, predicted_us.min() * _NEIGHBOUR_SLACK)
    return Candidates(target, table, predicted_us, starts, warm_starts, bool(own))


def _holds(table: Table, tiling: Tiling, among: Bools) -> bool:
    equal = [column == tiling[name] for name, column in table.columns.items()]
    return bool((among & np.all(equal, axis=0)).any())

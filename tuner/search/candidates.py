"""The tilings that a search may measure for one target, and those that it starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from db import Answer, Database, winners
from search_spaces import Table, Target, Tiling
from search_spaces.table import Bools, Floats
from tuner.banks import first_guesses
from tuner.cost_model import CostModel, best_tiling, shortlist
from tuner.runners import Runner
from tuner.search.history import key_of, read_rows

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
    guesses: list[Tiling]
    """Imported bank rows, and the winners of neighbouring shapes."""
    has_winner: bool


def gather(db: Database, model: CostModel, runner: Runner, prediction: Answer) -> Candidates | None:
    """None where the runner offers no legal tiling."""
    target = prediction.target
    with db.read() as connection:
        near = winners.nearest(connection, target, _NEIGHBOURS)
        measured = [row.tiling for row in read_rows(connection, target)]
    own = [answer.tiling for answer in near if answer.target.problem == target.problem]
    neighbours = [answer.tiling for answer in near]
    banked = list(first_guesses(db, target))
    # The two differ where the model's best has failed, which may have been its host's fault.
    favourites = [best_tiling(model, target)[0], prediction.tiling]

    table = runner.offered(target)
    if table is None:
        named = [*favourites, target.stock(), *banked, *neighbours, *measured]
        table = Table.join([Table.of([tiling for tiling in named if tiling]), shortlist(model, target)[0]])
    table = target.keep_legal(table).distinct()
    if not len(table):
        return None
    predicted_us = model.predict(target, table)

    def within(tilings: Sequence[Tiling | None], limit_us: float = np.inf) -> list[Tiling]:
        unique = {key_of(tiling): tiling for tiling in tilings if tiling}.values()
        return [tiling for tiling in unique if _holds(table, tiling, predicted_us <= limit_us)]

    best = within(favourites) or [table.row(int(np.argmin(predicted_us)))]
    starts = within([*own, *best, target.stock()])
    guesses = within(banked) + within(neighbours, predicted_us.min() * _NEIGHBOUR_SLACK)
    return Candidates(target, table, predicted_us, starts, guesses, bool(own))


def _holds(table: Table, tiling: Tiling, among: Bools) -> bool:
    equal = [column == tiling[name] for name, column in table.columns.items()]
    return bool((among & np.all(equal, axis=0)).any())

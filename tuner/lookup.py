"""One answer for a problem: a stored one, else a measured neighbour's tiling, else the model's best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from db import Answer, Database, answer_rows
from search_spaces import Target, Tiling
from tuner.cost_model import CostModel
from tuner.predictions import Models, predicted_answer
from tuner.stored import REACH, StoredAnswers

NEIGHBOUR_MARGIN = 0.03
"""How much slower than the model's own best a neighbour's tiling may be rated: well inside its error."""


@dataclass(frozen=True)
class Miss:
    """Everything that decides the answer to a problem that is not wholly stored. It can be pickled."""

    model: CostModel
    known: tuple[Answer, ...]
    unknown: tuple[tuple[Target, list[Tiling]], ...]
    """The other targets, each with its neighbours' tilings."""

    @classmethod
    def of(cls, stored: StoredAnswers, model: CostModel, targets: Sequence[Target]) -> "Miss":
        found = {target: stored.answer(target, model.version) for target in targets}
        unknown = ((target, stored.neighbours(target)) for target, answer in found.items() if not answer)
        return cls(model, tuple(filter(None, found.values())), tuple(unknown))

    def solve(self) -> Answer:
        found = list(self.known)
        borrowed: list[Answer] = []
        for target, tilings in self.unknown:
            found.append(predicted_answer(self.model, target))
            borrowed += self._borrow(found[-1], tilings)
        limit_us = (1 + NEIGHBOUR_MARGIN) * min(answer.time_us for answer in found)
        return _pick(found + [answer for answer in borrowed if answer.time_us <= limit_us])

    def _borrow(self, best: Answer, tilings: list[Tiling]) -> Iterator[Answer]:
        for tiling in tilings:
            if not best.target.violations(tiling):
                time_us = self.model.predict_one(best.target, tiling)
                yield replace(best, tiling=tiling, source="neighbour", time_us=time_us)


def stored_answer(stored: StoredAnswers, model: CostModel, targets: Sequence[Target]) -> Answer | None:
    """The best of one problem's targets, or None where the model might still find a better one."""
    found = [answer for target in targets if (answer := stored.answer(target, model.version))]
    settled = len(found) == len(targets) or any(answer.source == "measured" for answer in found)
    return _pick(found) if settled else None


def lookup(db: Database, targets: Sequence[Target]) -> Answer:
    """The best of one problem's targets, as the service gives it. Nothing is stored."""
    soc, problem = targets[0].soc, targets[0].problem
    model = Models.load(db).for_soc(soc)
    with db.read() as connection:
        stored = StoredAnswers(answer_rows.around(connection, soc, problem, REACH))
    return stored_answer(stored, model, targets) or Miss.of(stored, model, targets).solve()


def _pick(found: Sequence[Answer]) -> Answer:
    return min(found, key=lambda answer: answer.rank)

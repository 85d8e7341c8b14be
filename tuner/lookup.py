"""One answer for a problem: a stored one, else a measured neighbour's tiling, else the model's best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from db import Answer, Database, answer_rows, failed_tilings
from search_spaces import Target, Tiling
from tuner.cost_model import CostModel
from tuner.failed import FailedTilings
from tuner.predictions import Models
from tuner.search.history import Key, key_of
from tuner.search.settle import unfailed_prediction
from tuner.stored import REACH, StoredAnswers

NEIGHBOUR_MARGIN = 0.03
"""How much slower than the model's own best a neighbour's tiling may be rated: well inside its error."""


@dataclass(frozen=True)
class _Unknown:
    """A target with no stored answer."""

    target: Target
    neighbours: list[Tiling]
    failed: set[Key]

    def borrowed(self, model: CostModel, best: Answer) -> Iterator[Answer]:
        for tiling in self.neighbours:
            if key_of(tiling) not in self.failed and not self.target.violations(tiling):
                time_us = model.predict_one(self.target, tiling)
                yield replace(best, tiling=tiling, source="neighbour", time_us=time_us)


@dataclass(frozen=True)
class Miss:
    """Everything that decides the answer to a problem that is not wholly stored. It can be pickled."""

    model: CostModel
    known: tuple[Answer, ...]
    unknown: tuple[_Unknown, ...]

    @classmethod
    def of(
        cls, stored: StoredAnswers, failed: FailedTilings, model: CostModel, targets: Sequence[Target]
    ) -> "Miss":
        found = {target: stored.answer(target, model.version) for target in targets}
        unknown = (_Unknown(t, stored.neighbours(t), failed.of(t)) for t in targets if not found[t])
        return cls(model, tuple(filter(None, found.values())), tuple(unknown))

    def solve(self) -> Answer:
        found = list(self.known)
        borrowed: list[Answer] = []
        for unknown in self.unknown:
            best = unfailed_prediction(self.model, unknown.target, unknown.failed)
            found.append(best)
            borrowed += unknown.borrowed(self.model, best)
        limit_us = (1 + NEIGHBOUR_MARGIN) * min(answer.time_us for answer in found)
        return _pick(found + [answer for answer in borrowed if answer.time_us <= limit_us])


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
        failed = FailedTilings(failed_tilings.read(connection, soc=soc.name, problem=problem.key))
    return stored_answer(stored, model, targets) or Miss.of(stored, failed, model, targets).solve()


def _pick(found: Sequence[Answer]) -> Answer:
    return min(found, key=lambda answer: answer.rank)

"""Answers a question: from a stored answer, else from a measured neighbour's tiling, else from the model.

Whatever the way, the tiling is checked against today's rules, the recorded failures and the core limit.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from math import asinh

from db import Answer, Database, answer_rows, failed_tilings
from db.answer_rows import AnswerRow
from search_spaces import L2, Kernel, Problem, Refused, Soc, Target, Tiling
from search_spaces.registry import added_kernels
from tuner.answers.decide import PASSED_OVER
from tuner.answers.evidence import Key
from tuner.answers.failed import FailedTilings
from tuner.answers.prediction import predicted_answer, rated_answer
from tuner.answers.stored import (
    REACH,
    LegalRow,
    StoredAnswers,
    answer_from,
    is_current,
    may_serve,
    row_may_serve,
    target_of,
)
from tuner.cost_model import CostModel
from tuner.cost_model.calibrated import Models

NEIGHBOUR_MARGIN = 0.03
"""How much slower than the model's own best a neighbour's tiling may be rated: well inside its error."""


@dataclass(frozen=True)
class _Unknown:
    """A target with no stored answer."""

    target: Target
    neighbours: list[Tiling]
    failed: frozenset[Key]
    suspects: frozenset[Key]
    """What failed on other shapes, where no model says which of the remaining tilings is sensible."""

    def best(self, model: CostModel) -> Answer:
        """Give the model's best. With no model, give the stock tiling, or one close to a measured winner."""
        t, avoided = self.target, self.failed | self.suspects
        answer = predicted_answer(model, t, self.failed)
        if t.has_model or answer.tiling == t.stock():
            return answer
        tilings = chain(self._near_winner(), t.kernel.ordinary_tilings(t.problem, t.soc))
        return replace(
            answer, tiling=next((each for each in tilings if may_serve(t, each, avoided)), answer.tiling)
        )

    def _near_winner(self) -> list[Tiling]:
        """Give the legal tilings that are one knob away from the nearest shape's winner, closest first."""
        if not self.neighbours:
            return []
        kernel, p, soc = self.target.kernel, self.target.problem, self.target.soc
        winner = kernel.completed(p, soc, self.neighbours[0])
        nearby = kernel.nearby(p, soc, winner) if winner.keys() == {*kernel.knob_names} else None
        return sorted(
            nearby or (), key=lambda each: sum(abs(asinh(each[k]) - asinh(winner[k])) for k in winner)
        )

    def borrowed(self, model: CostModel, best: Answer) -> Iterator[Answer]:
        """Give the neighbours' tilings that may serve here, nearest first."""
        t = self.target
        for stored in self.neighbours:
            tiling = t.kernel.completed(t.problem, t.soc, stored)
            if may_serve(t, tiling, self.failed):
                rated = rated_answer(model, t, tiling) if t.has_model else replace(best, tiling=tiling)
                yield replace(rated, source="neighbour")


@dataclass(frozen=True)
class Miss:
    """Everything that decides the answer to a problem that is not wholly stored. It can be pickled."""

    model: CostModel
    known: tuple[Answer, ...]
    unknown: tuple[_Unknown, ...]

    @property
    def grounds(self) -> tuple[object, ...]:
        """Give all of it but the targets, to compare two misses of one question in little memory."""
        informed = (each for each in self.unknown if each.neighbours or each.failed or each.suspects)
        evidence = ((u.target.kernel.name, u.neighbours, u.failed, u.suspects) for u in informed)
        return self.model, self.known, *evidence

    def solve(self) -> Answer:
        """Run the model. Raises `Refused` where every tiling of every kernel has failed."""
        found = list(self.known)
        borrowed: list[Answer] = []
        for unknown in self.unknown:
            try:
                best = unknown.best(self.model)
            except Refused:
                if not found and unknown is self.unknown[-1]:
                    raise
                continue
            found.append(best)
            borrowed += unknown.borrowed(self.model, best)
        limit_us = (1 + NEIGHBOUR_MARGIN) * min(answer.time_us for answer in found)
        return best_of(found + [answer for answer in borrowed if answer.time_us <= limit_us])


@dataclass(frozen=True)
class Resolver:
    """What a reader holds of the database. A question is the targets of one problem, one for each kernel."""

    stored: StoredAnswers = field(default_factory=StoredAnswers)
    failed: FailedTilings = field(default_factory=FailedTilings)
    models: Models = field(default_factory=Models)

    @classmethod
    def load(cls, db: Database, soc: Soc, around: Problem | None = None) -> "Resolver":
        """Read all that bears on a SoC, or only what bears on one of its problems."""
        with db.read() as connection:
            if around is None:
                stored = StoredAnswers(answer_rows.serving(connection, soc))
                failed = FailedTilings(failed_tilings.read(connection, soc=soc.name))
            else:
                stored = StoredAnswers(answer_rows.around(connection, soc, around, REACH))
                failed = FailedTilings(failed_tilings.read(connection, soc=soc.name, problem=around.key))
                for kernel in added_kernels():
                    if not kernel.has_model(soc):
                        failed.add(failed_tilings.read(connection, soc=soc.name, kernel=kernel.name))
            return cls(stored, failed, Models.read(connection))

    def resolve(self, targets: Sequence[Target]) -> Answer:
        return self.ready(targets) or self.miss(targets).solve()

    def ready(self, targets: Sequence[Target]) -> Answer | None:
        """Give the best stored answer, or None where the model might still find a better one."""
        found = [answer for target in targets if (answer := self.stored_answer(target))]
        complete = len(found) == len(targets) or any(answer.source == "measured" for answer in found)
        return best_of(found) if found and complete else None

    def miss(self, targets: Sequence[Target]) -> Miss:
        """Gather what the model needs, so that another process can run it."""
        found = {target: self.stored_answer(target) for target in targets}
        unknown = (self._unknown(target) for target in targets if not found[target])
        return Miss(self.models.for_soc(targets[0].soc), tuple(filter(None, found.values())), tuple(unknown))

    def _unknown(self, t: Target) -> _Unknown:
        suspects = frozenset() if t.has_model else self.failed.of_kind(t)
        return _Unknown(t, self.stored.neighbours(t), self.failed.of(t), suspects)

    def stored_answer(self, target: Target) -> Answer | None:
        """Give the stored answer if it may still serve. The whole chip's serves any limit that it fits."""
        version, best = self.models.for_soc(target.soc).version, None
        for row in self.stored.candidates(target):
            answer = answer_from(row, target) if is_current(row, version) else None
            is_better = answer is not None and (best is None or answer.rank < best.rank)
            if answer and is_better and row_may_serve(row, target, answer.tiling, self.failed.of(target)):
                best = answer
        return best

    def stored_targets(
        self,
        soc: Soc,
        kernel: Kernel | None = None,
        l2: L2 | None = None,
        problems: Collection[str] | None = None,
    ) -> list[Target]:
        """Give the targets that have a row, in key order. `problems` narrows them by key."""
        rows = {
            (row.problem, row.kernel, row.l2): row
            for row in self.stored.rows(soc)
            if (kernel is None or row.kernel == kernel.name)
            and l2 in (None, row.l2)
            and (problems is None or row.problem in problems)
        }
        return [replace(target_of(rows[key]), soc=soc) for key in sorted(rows)]

    def plain_rows(self, soc: Soc) -> tuple[list[AnswerRow], set[str]]:
        """Give the SoC's rows that serve as they are, and the keys of the problems that must be resolved.

        It spares a reader of all answers the work of parsing them.
        """
        rows, version = self.stored.rows(soc), self.models.for_soc(soc).version
        others = {each.problem for each in self.failed.on_chip(soc.name).listed()}
        others |= {
            row.problem
            for row in rows
            if not (isinstance(row, LegalRow) and row.soc == soc.key and is_current(row, version))
        }
        return [row for row in rows if row.problem not in others], others

    def each(self, targets: Sequence[Target]) -> Iterator[Answer]:
        """Resolve each target by itself, as an export does. Leave out those that have no answer today."""
        for target in targets:
            if answer := self.stored_answer(target):
                yield answer
            elif not target.kernel.refusal(target.problem, target.soc):
                with suppress(Refused):
                    yield self.miss([target]).solve()


def lookup(db: Database, targets: Sequence[Target]) -> Answer:
    """Give the best of one problem's targets, as the service does. Nothing is stored."""
    return Resolver.load(db, targets[0].soc, targets[0].problem).resolve(targets)


def best_of(found: Sequence[Answer]) -> Answer:
    """Pick a family's answer from its kernels'. A prediction says why a measurement lost."""
    if len(found) == 1:
        return found[0]
    best = min(found, key=lambda answer: answer.rank)
    passed_over = [each.note for each in found if each is not best and each.note.startswith(PASSED_OVER)]
    if best.source == "measured" or not passed_over:
        return best
    return replace(best, note=" ".join(filter(None, (passed_over[0], best.note))))

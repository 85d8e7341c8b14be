"""Answers questions from memory where it can and through the model where it must, and counts them."""

import time
from typing import Annotated

from fastapi import Depends, Request

from api.index import Index
from api.metrics import Metrics
from api.misses import Busy, Misses
from api.question import Question
from api.settings import Settings
from api.snapshots import Snapshots
from api.tally import Tally
from db import Answer, Database
from tuner.lookup import stored_answer


class Lookups:
    def __init__(self, db: Database, settings: Settings) -> None:
        self.index = Index(db)
        self.misses = Misses(self.index, settings)
        self.tally = Tally(db)
        self.snapshots = Snapshots(self.index)
        self.metrics = Metrics(self.index, self.misses)

    def ready(self, question: Question) -> Answer | None:
        """The answer, if it takes no waiting. Raises `Refused`."""
        stored, model = self.index.stored, self.index.models.for_soc(question.soc)
        # Asking every kernel whether it takes the problem is the dearest step, and most hits can do without.
        held = stored.targets(question.soc, question.kernels, question.problem, question.l2)
        answer = stored_answer(stored, model, held) if held else None
        if answer and (answer.source == "measured" or len(held) == len(question.kernels)):
            return answer
        complete = len(held) == len(question.targets)
        return answer if answer and complete else self.misses.cached(question)

    async def answer(self, question: Question, calls: int = 1) -> Answer:
        """Counts the question too. Raises `Busy`."""
        answer = self.ready(question)
        if answer is None:
            started = time.monotonic()
            try:
                answer = await self.misses.answer(question)
            except Busy:
                self.count(question, None, calls)
                raise
            self.metrics.miss_seconds.observe(time.monotonic() - started)
        self.count(question, answer, calls)
        return answer

    def refuse_if_full(self, question: Question) -> None:
        """Raises `Busy`, and counts the question, where `answer` would find no room in the queue."""
        try:
            self.misses.refuse_if_full(question)
        except Busy:
            self.count(question, None)
            raise

    def count(self, question: Question, answer: Answer | None, calls: int = 1) -> None:
        self.metrics.lookups[answer.source if answer else "busy"].inc()
        self.tally.count(question, answer, calls)


async def _lookups(request: Request) -> Lookups:
    lookups: Lookups = request.app.state.lookups
    return lookups


AppLookups = Annotated[Lookups, Depends(_lookups)]

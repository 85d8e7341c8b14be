"""Answers questions from memory where it can and through the model where it must, and counts them."""

import time
from typing import Annotated

from fastapi import Depends, Request

from api.http.errors import Busy
from api.http.settings import Settings
from api.lookup.demand import DemandCounter
from api.lookup.index import Index
from api.lookup.metrics import Metrics
from api.lookup.misses import Misses
from api.lookup.question import Question
from api.lookup.snapshots import Snapshots
from db import Answer, Database


class Lookups:
    def __init__(self, db: Database, settings: Settings) -> None:
        self.index = Index(db)
        self.misses = Misses(self.index, settings)
        self.demand = DemandCounter(db)
        self.snapshots = Snapshots(self.index)
        self.metrics = Metrics(self.index, self.misses)

    def ready(self, question: Question) -> Answer | None:
        """Give the answer, if it takes no waiting. Raises `Refused`."""
        resolver = self.index.resolver
        # Asking every kernel whether it takes the problem is the dearest step, and most hits can do without.
        held = resolver.stored.targets(question.soc, question.kernels, question.problem, question.l2)
        answer = resolver.ready(held)
        if answer and (answer.source == "measured" or len(held) == len(question.kernels)):
            return answer
        targets = question.targets
        if not answer and any(target not in targets for target in held):
            return resolver.ready(targets) or self.misses.cached(question)
        return answer if answer and len(held) == len(targets) else self.misses.cached(question)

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
        self.demand.count(question, answer, calls)


async def _lookups(request: Request) -> Lookups:
    lookups: Lookups = request.app.state.lookups
    return lookups


AppLookups = Annotated[Lookups, Depends(_lookups)]

"""Answers questions from memory where it can and through the model where it must, and counts them."""

import time
from typing import Annotated

from fastapi import Depends, Request

from api.http.errors import Busy
from api.http.settings import Settings
from api.lookup.demand import DemandCounter
from api.lookup.index import Index
from api.lookup.layers import Layers
from api.lookup.metrics import Metrics
from api.lookup.misses import Misses
from api.lookup.question import Question
from api.lookup.snapshots import Snapshots
from db import Answer, Database


class Lookups:
    def __init__(self, db: Database, settings: Settings) -> None:
        self.index = Index(db)
        self.misses = Misses(self.index, settings)
        self.layers = Layers(self.index, self.misses)
        self.demand = DemandCounter(db)
        self.snapshots = Snapshots(self.index, self.misses)
        self.metrics = Metrics(self.index, self.misses)

    def ready(self, question: Question) -> Answer | None:
        """Give the answer, if it takes no waiting. Raises `Refused`."""
        resolver = self.index.resolver
        # Asking every kernel whether it takes the problem is the dearest step, and most hits can do without.
        held = resolver.stored.targets(question.soc, question.kernels, question.problem, question.l2)
        answer = resolver.ready(held)
        if answer and (answer.source == "measured" or len(held) == len(question.kernels)):
            return answer
        # A range is legal for its M, so with one at hand the kernels need not be asked either.
        if not held and (in_range := self.layers.cached(question)):
            return in_range
        targets = question.targets
        if not answer and any(target not in targets for target in held):
            return resolver.ready(targets) or self.misses.cached(question)
        return answer if answer and len(held) == len(targets) else self.misses.cached(question)

    async def answer(self, question: Question) -> Answer:
        """Give the answer, and wait for the model if need be. Raises `Refused` and `Busy`."""
        if answer := self.ready(question):
            return answer
        started = time.monotonic()
        if self._is_for_ranges(question):
            answer = (await self.layers.ranges(question)).answer(question.problem)
        answer = answer or await self.misses.answer(question)
        self.metrics.miss_seconds.observe(time.monotonic() - started)
        return answer

    def _is_for_ranges(self, q: Question) -> bool:
        """Say whether a miss is part of a sweep over M, and none of its kernels has a stored answer."""
        stored = self.index.resolver.stored
        return not stored.targets(q.soc, q.kernels, q.problem, q.l2) and self.layers.is_sweep(q)

    def refuse_if_full(self, question: Question) -> None:
        """Raise `Busy`, and count the question, where `answer` would find no room in the queue."""
        try:
            self.misses.refuse_if_full(question)
        except Busy:
            if not self._is_for_ranges(question):
                self.count(question, None)
                raise

    def count(self, question: Question, answer: Answer | None, calls: int = 1) -> None:
        """Count a lookup. No answer means that the service was too busy."""
        self.metrics.lookups[answer.source if answer else "busy"].inc()
        if calls:
            self.demand.count(question, answer, calls)

    def count_local(self, question: Question, calls: int) -> None:
        """Count calls that a client answered by itself. This never runs the model. Raises `Refused`."""
        self.demand.count(question, self.ready(question), calls)


async def _lookups(request: Request) -> Lookups:
    lookups: Lookups = request.app.state.lookups
    return lookups


AppLookups = Annotated[Lookups, Depends(_lookups)]

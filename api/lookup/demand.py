"""Counts what is asked for and not yet measured, for a background task to write."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass

from api.lookup.question import Key, Question
from db import Answer, Database, demand
from db.answers import NO_TIME
from db.demand import Demand

MAX_PENDING = 1000
"""Distinct problems between two writes. Past that only those already counted go on counting."""
_KEPT_REPORTS = 20_000


@dataclass(slots=True)
class _Count:
    question: Question
    calls: int
    time_us: float


class DemandCounter:
    """For the event loop's thread only."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._pending: dict[Key, _Count] = {}
        self._reports: OrderedDict[str, None] = OrderedDict()

    def is_new(self, report: str) -> bool:
        """Say whether a client's report comes for the first time. It repeats one whose reply it missed."""
        is_new = report not in self._reports
        self._reports[report] = None
        if len(self._reports) > _KEPT_REPORTS:
            self._reports.popitem(last=False)
        return is_new

    def count(self, question: Question, answer: Answer | None, calls: int = 1) -> None:
        """With no answer, the chip's limits stand in for the time."""
        if answer and answer.tier == "measured":
            return
        soc, problem = question.soc, question.problem
        has_time = answer is not None and answer.time_us != NO_TIME
        self._add(question, calls, answer.time_us if answer and has_time else soc.floor_us(problem))

    def _add(self, question: Question, calls: int, time_us: float) -> None:
        if counted := self._pending.get(question.key):
            counted.calls += calls
            counted.time_us = max(counted.time_us, time_us)
        elif len(self._pending) < MAX_PENDING:
            self._pending[question.key] = _Count(question, calls, time_us)

    async def flush(self) -> None:
        """What cannot be written is kept for the next time."""
        counts, self._pending = list(self._pending.values()), {}
        if not counts:
            return
        try:
            await asyncio.to_thread(self._write, counts)
        except Exception:
            for counted in counts:
                self._add(counted.question, counted.calls, counted.time_us)
            raise

    def _write(self, counts: list[_Count]) -> None:
        batch = [
            Demand(c.question.soc, c.question.kernel, c.question.problem, c.question.l2, c.calls, c.time_us)
            for c in counts
        ]
        with self._db.write() as connection:
            demand.add(connection, batch)

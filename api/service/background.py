"""What the service does beside its requests: follow the database, write demand, renew old predictions."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from api.http.errors import Busy
from api.lookup.lookups import Lookups
from db import Database, DatabaseError
from tuner.answers.renewal import outdated, renewal, store_renewed
from tuner.answers.stored import StoredAnswers, target_of
from tuner.cost_model.calibrated import Models

FOLLOW_SECONDS = 0.25
WRITE_SECONDS = 2.0

_log = logging.getLogger(__name__)


@asynccontextmanager
async def background_work(db: Database, lookups: Lookups) -> AsyncIterator[None]:
    chores = (
        _repeat("follow the answers", FOLLOW_SECONDS, partial(asyncio.to_thread, lookups.index.refresh)),
        _repeat("write the demand", WRITE_SECONDS, lookups.demand.flush),
        _repeat("renew old predictions", WRITE_SECONDS, _Renewer(db, lookups).run),
    )
    tasks = [asyncio.create_task(chore) for chore in chores]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        lookups.misses.close()
        with suppress(DatabaseError):
            await lookups.demand.flush()


async def _repeat(purpose: str, pause_s: float, chore: Callable[[], Awaitable[None]]) -> None:
    """Run a chore again and again. No failure ends it, and a run of failures is logged once."""
    failing = False
    while True:
        try:
            await chore()
        except Exception as error:
            if not failing:
                expected = isinstance(error, DatabaseError | Busy)
                _log.warning("cannot %s, and will keep trying: %s", purpose, error, exc_info=not expected)
            failing = True
        else:
            if failing:
                _log.warning("can %s again", purpose)
            failing = False
        await asyncio.sleep(pause_s)


class _Renewer:
    """Makes one pass for each fit, so two releases that share a database do not undo each other for ever.

    It has one problem at a time with the model, which is all that a miss can wait for.
    """

    def __init__(self, db: Database, lookups: Lookups) -> None:
        self._db, self._index, self._misses = db, lookups.index, lookups.misses
        self._done_for: tuple[Models, StoredAnswers] | None = None

    async def run(self) -> None:
        # The index holds other `StoredAnswers` once it has read everything again, as after a restore.
        models, stored = self._index.resolver.models, self._index.resolver.stored
        if (models, stored) == self._done_for:
            return
        for row in await asyncio.to_thread(outdated, self._index.resolver):
            resolver, target = self._index.resolver, target_of(row)
            if models != resolver.models:
                return
            prediction = await self._misses.compute(renewal(resolver, target))
            await asyncio.to_thread(store_renewed, self._db, target, prediction)
        self._done_for = models, stored

"""Answers that need the model. It runs in other processes, so it takes neither the loop nor the GIL."""

import asyncio
import sys
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from api.http.errors import Busy
from api.http.settings import Settings
from api.lookup.index import Index
from api.lookup.question import Key, Question
from db import Answer
from search_spaces import Kernel
from search_spaces.registry import added_kernels
from tuner.cost_model import CostModel
from tuner.runners.processes import beside_parent, process_pool

_Result = TypeVar("_Result")
_QUIET_S = 0.2


@dataclass(frozen=True, slots=True)
class _Solved:
    generation: int
    grounds: tuple[object, ...]
    answer: Answer
    kernels: tuple[Kernel, ...]
    """Another tuple once any kernel has been registered again, perhaps with other rules."""


class Misses:
    """For the event loop's thread only."""

    def __init__(self, index: Index, settings: Settings) -> None:
        self._index, self._settings = index, settings
        self._pool = process_pool(settings.miss_workers)
        # Work waits here and not in the pool, where it could be neither refused at a stop nor spared a crash.
        self._free_workers = asyncio.Semaphore(settings.miss_workers + 1)
        self.queue: dict[tuple[Key, int], asyncio.Task[Answer]] = {}
        self.cache: OrderedDict[tuple[Key, int], _Solved] = OrderedDict()
        self.solved = 0
        self._closed = False
        self._working = 0
        self._last_work = 0.0

    def cached(self, question: Question) -> Answer | None:
        key = _key(question)
        solved = self.cache.get(key)
        if solved is None or solved.generation != self._index.generation:
            return None
        self.cache.move_to_end(key)
        return solved.answer

    def refuse_if_full(self, question: Question) -> None:
        if len(self.queue) >= self._settings.miss_queue and _key(question) not in self.queue:
            raise Busy(f"{len(self.queue)} problems are waiting for the model: try again shortly")

    async def answer(self, question: Question) -> Answer:
        """Identical questions share one computation, which a caller that leaves does not cancel."""
        key = _key(question)
        self.refuse_if_full(question)
        if key not in self.queue:
            self._refuse_if_closed()
            self.queue[key] = asyncio.create_task(self._solve(question))
            self.queue[key].add_done_callback(lambda _: self.queue.pop(key))
        return await asyncio.shield(self.queue[key])

    async def _solve(self, question: Question) -> Answer:
        index, key = self._index, _key(question)
        generation = index.generation
        miss = await asyncio.to_thread(index.resolver.miss, question.targets)
        # Most changes of the index, such as a campaign's, leave this problem's neighbours as they were.
        former, grounds = self.cache.pop(key, None), miss.grounds
        if former and former.grounds == grounds and former.kernels is question.kernels:
            answer = former.answer
        else:
            answer = _sharing(await self.compute(miss.solve), question)
            self.solved += 1
        self.cache[key] = _Solved(generation, grounds, answer, question.kernels)
        if len(self.cache) > self._settings.miss_cache:
            self.cache.popitem(last=False)
        return answer

    async def compute(self, work: Callable[[], _Result]) -> _Result:
        """Run work in a worker process. If one dies, the work gets a second try in a new one."""
        self._working += 1
        try:
            return await self._in_worker(work)
        finally:
            self._working -= 1
            self._last_work = time.monotonic()

    async def compute_when_idle(self, work: Callable[[], _Result], wanted: asyncio.Event) -> _Result:
        """Wait until the model has had nothing else to do for a moment, or a caller sets `wanted`."""
        while not wanted.is_set():
            self._refuse_if_closed()
            if not self._working and time.monotonic() > self._last_work + _QUIET_S:
                self._working += 1
                try:
                    return await self._in_worker(work)
                finally:
                    self._working -= 1
            with suppress(TimeoutError):
                await asyncio.wait_for(wanted.wait(), _QUIET_S / 4)
        return await self.compute(work)

    def warm_up(self) -> None:
        """Start a worker and load the model in it, which the first miss would otherwise wait for."""
        self._pool.submit(CostModel().warm_up)

    async def _in_worker(self, work: Callable[[], _Result]) -> _Result:
        async with self._free_workers:
            for _ in range(2):
                self._refuse_if_closed()
                pool = self._pool
                try:
                    return await asyncio.wrap_future(pool.submit(beside_parent, added_kernels(), work))
                except BrokenProcessPool:
                    if pool is self._pool:
                        self._pool = process_pool(self._settings.miss_workers)
        raise Busy("the model's process keeps ending: try again shortly")

    def close(self) -> None:
        """Finishes the work in hand, and turns the rest away."""
        self._closed = True
        self._pool.shutdown()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise Busy("the service is stopping")


def _sharing(answer: Answer, question: Question) -> Answer:
    """Drop the copies of the chip, the problem and the texts that came from the other process.

    They are several times the size of the answer itself, and thousands of answers are kept.
    """
    target = answer.target
    is_asked = target.problem.active_groups == question.problem.active_groups
    return replace(
        answer,
        target=replace(target, soc=question.soc, problem=question.problem if is_asked else target.problem),
        tiling=answer.tiling and {sys.intern(knob): value for knob, value in answer.tiling.items()},
        note=sys.intern(answer.note),
    )


def _key(question: Question) -> tuple[Key, int]:
    return question.key, question.problem.active_groups

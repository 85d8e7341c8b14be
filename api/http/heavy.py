"""Keeps slow requests from taking the threads that quick ones need."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TypeVar

from fastapi import Request

from api.http.errors import Busy

_Result = TypeVar("_Result")
_LOOK_EVERY_S = 0.1


async def while_connected(request: Request, work: Awaitable[_Result]) -> _Result:
    """Await work, and cancel it if the caller goes. The request's body must have been read."""
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=_LOOK_EVERY_S))[0]:
            if await request.is_disconnected():
                raise Busy("the caller has gone")
        return task.result()
    finally:
        task.cancel()


class ShortQueue:
    """Lets a few requests run and a few wait, without a thread, and refuses the rest at once."""

    def __init__(self, what: str, running: int, waiting: int) -> None:
        self._what, self._room = what, running + waiting
        self._turns = asyncio.Semaphore(running)
        self._admitted = 0

    @asynccontextmanager
    async def turn(self, request: Request) -> AsyncIterator[None]:
        """Wait for a turn. Raises `Busy` if there is no room, or if the caller goes meanwhile."""
        if self._admitted >= self._room:
            raise Busy(f"{self._admitted} {self._what} are already running or waiting: try again shortly")
        self._admitted += 1
        acquiring = asyncio.ensure_future(self._turns.acquire())
        try:
            await while_connected(request, acquiring)
            yield
        finally:
            self._admitted -= 1
            if acquiring.done() and not acquiring.cancelled():
                self._turns.release()

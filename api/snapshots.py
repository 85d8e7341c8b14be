"""Snapshots for clients, built from the index and kept until it changes."""

import asyncio
import hashlib
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import partial

from api.index import Index
from api.misses import Busy, in_background
from db.answer_rows import Row
from search_spaces import Soc
from tuner.exports.snapshot import document, served
from tuner.fallbacks import Fallbacks, fallbacks
from tuner.processes import process_pool

KEPT = 4


@dataclass(frozen=True)
class Snapshot:
    body: bytes
    etag: str
    fallbacks: Fallbacks


@dataclass(frozen=True)
class _Kept:
    generation: int
    inputs: tuple[list[Row], str]
    snapshot: Snapshot


class Snapshots:
    """For the event loop's thread only."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._kept: dict[str, _Kept] = {}
        self._building = asyncio.Lock()

    async def of(self, soc: Soc) -> Snapshot:
        """No older than the index was when this was called."""
        wanted = self._index.generation

        def fresh() -> _Kept | None:
            kept = self._kept.get(soc.key)
            return kept if kept and kept.generation >= wanted else None

        if kept := fresh():
            return kept.snapshot
        async with self._building:
            return (fresh() or await self._renew(soc)).snapshot

    async def _renew(self, soc: Soc) -> _Kept:
        index, former = self._index, self._kept.pop(soc.key, None)
        generation = index.generation
        inputs = index.stored.rows(soc), index.models.for_soc(soc).version
        if former and former.inputs == inputs:
            kept = replace(former, generation=generation)
        else:
            known = former.snapshot.fallbacks if former else None
            kept = _Kept(generation, inputs, await asyncio.to_thread(_build_apart, soc, *inputs, known))
        self._kept[soc.key] = kept
        if len(self._kept) > KEPT:
            del self._kept[next(iter(self._kept))]
        return kept


def _build_apart(soc: Soc, rows: list[Row], model_version: str, known: Fallbacks | None) -> Snapshot:
    """In a process of its own, which holds up neither hits nor misses and gives its memory back."""
    try:
        with process_pool(1) as pool:
            return pool.submit(in_background, partial(_build, soc, rows, model_version, known)).result()
    except BrokenProcessPool:
        raise Busy("the process that builds the snapshot ended: try again shortly") from None


def _build(soc: Soc, rows: list[Row], model_version: str, known: Fallbacks | None) -> Snapshot:
    by_kernel = known or fallbacks(soc)
    body = document(soc, served(soc, rows, model_version), by_kernel).encode()
    return Snapshot(body, f'"{hashlib.sha256(body).hexdigest()[:32]}"', by_kernel)

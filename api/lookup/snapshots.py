"""Snapshots for clients, built from the index and kept until it changes."""

import asyncio
import hashlib
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import partial

from api.http.errors import Busy
from api.lookup.index import Index
from db.answer_rows import AnswerRow
from search_spaces import Soc
from search_spaces.registry import added_kernels
from tuner.answers import Resolver
from tuner.answers.failed import FailedTilings
from tuner.answers.fallbacks import Fallbacks, fallbacks
from tuner.answers.stored import StoredAnswers
from tuner.cost_model.calibrated import Models
from tuner.exports.snapshot import document, served
from tuner.runners.processes import in_background, process_pool

KEPT = 4


@dataclass(frozen=True)
class Snapshot:
    body: bytes
    etag: str
    fallbacks: Fallbacks


@dataclass(frozen=True)
class _Inputs:
    rows: list[AnswerRow]
    models: Models
    failed: FailedTilings
    kernels: list[int]
    """The identities of the kernels that were registered after start-up."""


@dataclass(frozen=True)
class _Kept:
    generation: int
    inputs: _Inputs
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
        resolver, kernels = index.resolver, list(map(id, added_kernels()))
        inputs = _Inputs(
            resolver.stored.rows(soc), resolver.models, resolver.failed.on_chip(soc.name), kernels
        )
        if former and former.inputs == inputs:
            kept = replace(former, generation=generation)
        else:
            same = former and (former.inputs.failed, former.inputs.kernels) == (inputs.failed, kernels)
            known = former.snapshot.fallbacks if former and same else None
            kept = _Kept(generation, inputs, await asyncio.to_thread(_build_apart, soc, inputs, known))
        self._kept[soc.key] = kept
        if len(self._kept) > KEPT:
            del self._kept[next(iter(self._kept))]
        return kept


def _build_apart(soc: Soc, inputs: _Inputs, known: Fallbacks | None) -> Snapshot:
    """Build in a process of its own, which holds up neither hits nor misses and gives its memory back."""
    try:
        with process_pool(1) as pool:
            return pool.submit(in_background, partial(_build, soc, inputs, known)).result()
    except BrokenProcessPool:
        raise Busy("the process that builds the snapshot ended: try again shortly") from None


def _build(soc: Soc, inputs: _Inputs, known: Fallbacks | None) -> Snapshot:
    resolver = Resolver(StoredAnswers(inputs.rows), inputs.failed, inputs.models)
    by_kernel = known or fallbacks(soc, inputs.failed)
    body = document(soc, served(resolver, resolver.stored_targets(soc)), by_kernel).encode()
    return Snapshot(body, f'"{hashlib.sha256(body).hexdigest()[:32]}"', by_kernel)

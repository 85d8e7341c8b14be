"""Snapshots for clients, built from the index and kept until it changes."""

import asyncio
import hashlib
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

from api.http.errors import Busy
from api.lookup.index import Index
from api.lookup.misses import Misses
from db.answer_rows import AnswerRow
from search_spaces import Soc
from tuner.answers import Resolver
from tuner.answers.failed import FailedTilings
from tuner.answers.fallbacks import Fallbacks, fallbacks
from tuner.answers.layers import Layer
from tuner.answers.ranges import Range
from tuner.answers.stored import StoredAnswers
from tuner.cost_model.calibrated import Models
from tuner.exports.snapshot import LayerKey, LayerRanges, basis, document, served, tuned_layers
from tuner.runners.processes import in_own_process

KEPT = 4
RANGES_WAIT_S = 5.0
"""Well inside the timeout of a client's first request. Ranges that take longer come with a later one."""
_FEW_ROWS = 3000
"""So many are written on a thread, sooner than a process starts. More would hold up the lookups."""


@dataclass(frozen=True)
class Snapshot:
    body: bytes
    etag: str


@dataclass(frozen=True)
class _Inputs:
    rows: list[AnswerRow]
    models: Models
    failed: FailedTilings
    basis: str


@dataclass
class _Kept:
    """One SoC's snapshots: under False the one without ranges of M, and under True the one with."""

    generation: int = -1
    inputs: _Inputs | None = None
    built: dict[bool, tuple[LayerRanges, Snapshot]] = field(default_factory=dict)
    layers: dict[LayerKey, Layer] | None = None
    covered: dict[LayerKey, tuple[Layer, dict[str, list[Range]]]] = field(default_factory=dict)
    covering: "asyncio.Task[None] | None" = None

    def ranges(self) -> LayerRanges:
        """Give those of today's layers that have been worked out."""
        found = ((key, layer, self.covered.get(key)) for key, layer in (self.layers or {}).items())
        return {key: done[1] for key, layer, done in found if done and done[0] == layer}


class Snapshots:
    """For the event loop's thread only."""

    def __init__(self, index: Index, misses: Misses) -> None:
        self._index, self._misses = index, misses
        self._kept: dict[str, _Kept] = {}
        self._building = asyncio.Lock()

    async def of(self, soc: Soc, *, with_ranges: bool) -> Snapshot:
        """Give one that is no older than the index was when this was called."""
        kept = self._kept.setdefault(soc.key, _Kept())
        if len(self._kept) > KEPT:
            del self._kept[next(key for key in self._kept if key != soc.key)]
        self._follow(soc, kept)
        if with_ranges:
            await self._wait_for_ranges(soc, kept)
        ranges = kept.ranges() if with_ranges else {}
        if (built := kept.built.get(with_ranges)) and built[0] == ranges:
            return built[1]
        # A caller who goes gives up their turn. A build that has begun is finished, for their next try.
        await self._building.acquire()
        building = asyncio.create_task(self._build_and_keep(soc, kept, with_ranges))
        building.add_done_callback(lambda _: self._building.release())
        return await asyncio.shield(building)

    async def _build_and_keep(self, soc: Soc, kept: _Kept, with_ranges: bool) -> Snapshot:
        built, inputs = kept.built.get(with_ranges), kept.inputs
        ranges = kept.ranges() if with_ranges else {}
        if built and built[0] == ranges:
            return built[1]
        assert inputs is not None
        snapshot = await self._build(soc, inputs, ranges)
        if kept.inputs is inputs:
            kept.built[with_ranges] = ranges, snapshot
        return snapshot

    def _follow(self, soc: Soc, kept: _Kept) -> None:
        if kept.generation == self._index.generation:
            return
        kept.generation, resolver = self._index.generation, self._index.resolver
        failed = resolver.failed.on_chip(soc.name)
        inputs = _Inputs(resolver.stored.rows(soc), resolver.models, failed, basis(resolver, soc))
        if inputs != kept.inputs:
            kept.inputs, kept.built, kept.layers = inputs, {}, None

    async def _wait_for_ranges(self, soc: Soc, kept: _Kept) -> None:
        """Only the request that starts the work waits for it."""
        if kept.covering and not kept.covering.done():
            return
        if kept.layers is None or len(kept.ranges()) < len(kept.layers):
            kept.covering = asyncio.create_task(self._cover(soc, kept))
            await asyncio.wait([kept.covering], timeout=RANGES_WAIT_S)

    async def _cover(self, soc: Soc, kept: _Kept) -> None:
        inputs = kept.inputs
        assert inputs is not None
        layers = await asyncio.to_thread(tuned_layers, self._index.resolver, soc, inputs.rows)
        if kept.inputs is inputs:
            kept.layers = layers
        kept.covered = {key: done for key, done in kept.covered.items() if done[0] == layers.get(key)}
        with suppress(Busy):
            for key, layer in layers.items():
                if key not in kept.covered:
                    found = await self._misses.compute_when_idle(layer.all_ranges, asyncio.Event())
                    kept.covered[key] = layer, found

    async def _build(self, soc: Soc, inputs: _Inputs, ranges: LayerRanges) -> Snapshot:
        by_kernel = await asyncio.to_thread(fallbacks, soc, inputs.failed)  # This process remembers them.
        work = partial(_build, soc, inputs, by_kernel, ranges)
        try:
            return await (asyncio.to_thread(work) if len(inputs.rows) <= _FEW_ROWS else in_own_process(work))
        except BrokenProcessPool:
            raise Busy("the process that builds the snapshot ended: try again shortly") from None


def _build(soc: Soc, inputs: _Inputs, by_kernel: Fallbacks, ranges: LayerRanges) -> Snapshot:
    resolver = Resolver(StoredAnswers(inputs.rows), inputs.failed, inputs.models)
    rows, others = resolver.plain_rows(soc)
    rows += served(resolver, resolver.stored_targets(soc, problems=others))
    rows.sort(key=attrgetter("problem", "kernel", "l2"))
    body = document(soc, rows, by_kernel, inputs.basis, ranges).encode()
    return Snapshot(body, f'"{hashlib.sha256(body).hexdigest()[:32]}"')

"""The ranges of M of the layers that callers ask for, worked out once and kept."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import partial

from api.http.errors import Busy
from api.lookup.index import Index
from api.lookup.misses import Misses
from api.lookup.question import Question
from db import Answer
from tuner.answers.layers import Layer, RangeAnswers
from tuner.answers.ranges import Span, span_of

EXACT_MISSES = 4
"""So many Ms of a layer get a search of their own. A caller who asks for more is sweeping M."""
_KEPT_LAYERS = 1000
_MOST_PENDING = 64
_LayerKey = tuple[str, str, str, str, int]


@dataclass
class _Pending:
    task: "asyncio.Task[RangeAnswers]"
    wanted: asyncio.Event


@dataclass
class _Kept:
    exact_ms: set[int] = field(default_factory=set)
    generation: int = -1
    layer: Layer | None = None
    spans: dict[Span, RangeAnswers] = field(default_factory=dict)
    pending: dict[Span, _Pending] = field(default_factory=dict)


class Layers:
    """For the event loop's thread only."""

    def __init__(self, index: Index, misses: Misses) -> None:
        self._index, self._misses = index, misses
        self._kept: OrderedDict[_LayerKey, _Kept] = OrderedDict()
        self._pending: set[asyncio.Task[RangeAnswers]] = set()

    def is_sweep(self, question: Question) -> bool:
        """Note a miss, and say whether its layer has had enough others to be answered by its ranges."""
        exact_ms = self._of(question).exact_ms
        if len(exact_ms) < EXACT_MISSES:
            exact_ms.add(question.problem.m)
        return question.problem.m not in exact_ms and self.has_ranges(question)

    def has_ranges(self, question: Question) -> bool:
        layer = self._current(question).layer
        return layer is not None and bool(layer.measured)

    def cached(self, question: Question) -> Answer | None:
        """Give the answer of a range that is at hand, unless this M has had a search of its own."""
        kept = self._kept.get(_key(question))
        if kept is None or not kept.spans or question.problem.m in kept.exact_ms:
            return None
        found = self._current(question).spans.get(span_of(question.problem.m))
        return found.answer(question.problem) if found else None

    async def ranges(self, question: Question) -> RangeAnswers:
        """Give the ranges of the span that holds the question's M. Raises `Busy`."""
        found = self.start(question)
        if isinstance(found, RangeAnswers):
            return found
        found.wanted.set()
        return await asyncio.shield(found.task)

    def start(self, question: Question) -> RangeAnswers | _Pending:
        """Give them if they are at hand, or else have them worked out when the model is idle."""
        kept, span = self._current(question), span_of(question.problem.m)
        if span not in kept.spans and span not in kept.pending:
            if len(self._pending) >= _MOST_PENDING:
                raise Busy(f"{len(self._pending)} layers are waiting for the model: try again shortly")
            assert kept.layer is not None
            wanted = asyncio.Event()
            task = asyncio.create_task(
                self._misses.compute_when_idle(partial(kept.layer.answers, span), wanted)
            )
            task.add_done_callback(partial(self._keep, kept.spans, kept.pending, span))
            kept.pending[span] = _Pending(task, wanted)
            self._pending.add(task)
        return kept.spans.get(span) or kept.pending[span]

    def _keep(
        self,
        spans: dict[Span, RangeAnswers],
        pending: dict[Span, _Pending],
        span: Span,
        task: "asyncio.Task[RangeAnswers]",
    ) -> None:
        self._pending.discard(task)
        del pending[span]
        if not task.cancelled() and task.exception() is None:
            spans[span] = task.result()

    def _of(self, question: Question) -> _Kept:
        key = _key(question)
        if key not in self._kept:
            self._kept[key] = _Kept()
            if len(self._kept) > _KEPT_LAYERS:
                self._kept.popitem(last=False)
        self._kept.move_to_end(key)
        return self._kept[key]

    def _current(self, question: Question) -> _Kept:
        """Most changes of the index leave a layer's winners and failures, and so its ranges, as they were."""
        kept, generation = self._of(question), self._index.generation
        if kept.generation != generation:
            q = question
            layer = Layer.of(self._index.resolver, q.soc, q.kernels, q.problem, q.l2)
            same_kernels = kept.layer and [id(t.kernel) for t in kept.layer.failed] == [
                id(t.kernel) for t in layer.failed
            ]
            if layer != kept.layer or not same_kernels:
                kept.layer, kept.spans, kept.pending = layer, {}, {}
            kept.generation = generation
        return kept


def _key(q: Question) -> _LayerKey:
    return q.soc.key, q.problem.key.partition("x")[2], q.kernel, q.l2, q.problem.active_groups

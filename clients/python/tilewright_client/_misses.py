"""Asks the service about the problems that a client had to answer with a fallback."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence

from tilewright_client._known import MOST_KEPT, Known, Layer, Use
from tilewright_client._service import Service
from tilewright_client.answer import Answer

_ASKED_AT_ONCE = 25
_LAYERS_AT_ONCE = 4
_MOST_INCOMPLETE = 256


class Misses:
    """A layer's first miss gets a search of its own. Its ranges follow, and answer all other Ms."""

    def __init__(self) -> None:
        self.waiting: deque[Use] = deque(maxlen=MOST_KEPT)
        self.incomplete: deque[Layer] = deque(maxlen=_MOST_INCOMPLETE)
        """The layers that have had a miss and still lack some of their ranges."""

    def step(self, service: Service, known: Known) -> None:
        """Do a short piece of the waiting work. What fails is kept for the next."""
        uses = [self.waiting.popleft() for _ in range(len(self.waiting))]
        uses = [use for use in uses if not _take_range(use)]
        sizes = Counter(use.layer.key for use in uses)
        # The layers with most misses go first, since one request settles them all.
        uses.sort(key=lambda use: -sizes[use.layer.key])
        now = (
            [u for u in uses if u.layer is uses[0].layer]
            if uses and sizes[uses[0].layer.key] > 1
            else uses[:_ASKED_AT_ONCE]
        )
        try:
            self.settle(service, known, now)
        finally:
            self.waiting.extend(use for use in uses if not use.settled)
        if not self.waiting:
            self._complete_layers(service)

    def settle(self, service: Service, known: Known, uses: Sequence[Use]) -> None:
        """Get answers for these. Those that the service is too busy for stay unsettled."""
        exact = []
        for use in uses:
            ranges = use.layer.ranges
            if not ranges.asked or use.answer.source != "fallback":
                if not ranges.asked:
                    self.incomplete.append(use.layer)
                ranges.asked = True
                exact.append(use)
                continue
            if not ranges.covers(use.m):
                found = service.ranges(use.question, wait=True)
                if found is None:
                    break
                ranges.add(*found)
            if not _take_range(use):
                exact.append(use)
        for start in range(0, len(exact), _ASKED_AT_ONCE):
            _ask_exactly(service, known, exact[start : start + _ASKED_AT_ONCE])

    def _complete_layers(self, service: Service) -> None:
        """Fetch ranges that nobody waits for. The service works them out when it is idle."""
        for layer in list(self.incomplete)[:_LAYERS_AT_ONCE]:
            m = layer.ranges.first_unknown()
            if m is None or m > layer.largest_m:
                self.incomplete.remove(layer)
            elif found := service.ranges({**layer.fields, "m": m}, wait=False):
                layer.ranges.add(*found)


def _take_range(use: Use) -> bool:
    """Give a use its range's answer if one is known by now, and say whether it is settled."""
    if not use.settled and use.answer.source == "fallback" and (answer := use.layer.ranges.at(use.m)):
        use.answer, use.settled = answer, True
    return use.settled


def _ask_exactly(service: Service, known: Known, uses: Sequence[Use]) -> None:
    if len(known.learned) >= MOST_KEPT:
        known.learned.clear()
    for use, outcome in zip(uses, service.ask([use.question for use in uses])):
        if outcome:
            known.learned[use.layer.key, use.m] = outcome
            if isinstance(outcome, Answer):
                use.answer = outcome
            else:
                known.uses = {}  # The next call then finds the refusal.
            use.settled = True

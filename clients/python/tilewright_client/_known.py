"""What a client knows under one snapshot: the problems in use, their layers, and what the service said."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping
from typing import Any

from tilewright_client._problem import canonical, key_of
from tilewright_client._ranges import Ranges
from tilewright_client._snapshot import Snapshot
from tilewright_client.answer import Answer, Refused

MOST_KEPT = 200_000
_MOST_ELEMENTS = 2**48


class Layer:
    """One kernel or family, L2 policy and problem without its M."""

    __slots__ = ("fields", "key", "largest_m", "ranges", "stored", "suffix")

    def __init__(self, problem: Mapping[str, Any], kernel: str, l2: str) -> None:
        self.suffix = key_of({**problem, "m": ""})
        """What follows M in the keys of its problems."""
        # An older service knows no `weight_dtype`, so a blank one is not sent.
        self.fields = {
            **{name: value for name, value in problem.items() if value != ""},
            "kernel": kernel,
            "l2": l2,
        }
        self.key = kernel, l2, self.suffix, problem.get("active_groups", 0)
        self.largest_m = min(2**30, _MOST_ELEMENTS // (problem["batch"] * max(problem["n"], problem["k"])))
        self.ranges = Ranges()
        self.stored: list[Container[str]] = []


class Use:
    """One way of calling `lookup`, and how often it was called since the service last heard of it."""

    __slots__ = ("answer", "calls", "layer", "m", "settled")

    def __init__(self, layer: Layer, m: int, answer: Answer, settled: bool) -> None:
        self.layer, self.m, self.answer, self.settled, self.calls = layer, m, answer, settled, 0

    @property
    def question(self) -> dict[str, Any]:
        return {**self.layer.fields, "m": self.m}

    @property
    def is_demand(self) -> bool:
        return self.calls > 0 and (self.answer.source != "measured" or self.answer.stale)


class Known:
    """A new snapshot gets a new one, which keeps the service's predictions while their basis holds."""

    def __init__(self, snapshot: Snapshot | None, former: Known | None = None) -> None:
        self.snapshot = snapshot
        self.uses: dict[Hashable, Use] = {}
        self.layers: dict[Hashable, Layer] = {}
        """By a call's arguments without its M."""
        self.learned: dict[tuple[Hashable, int], Answer | str] = {}
        """The service's answer, or its reason for none, by a layer's key and an M."""
        self._ranges: dict[Hashable, Ranges] = {}
        if former and (former.snapshot is None or (snapshot and snapshot.basis == former.snapshot.basis)):
            self._ranges = former._ranges
            # A measurement that still holds is in the snapshot.
            learned = former.learned.copy().items()
            self.learned = {key: a for key, a in learned if isinstance(a, str) or a.source != "measured"}

    def first_use(self, layer_call: Hashable, fields: Mapping[str, Any], kernel: str, l2: str) -> Use:
        """Check a call's fields and find its answer the long way. Raises `Refused`."""
        snapshot = self.snapshot
        problem = canonical(fields, snapshot.spellings if snapshot else {})
        answer, settled = (
            snapshot.find(kernel, problem, l2) if snapshot else (Answer(kernel, None, "fallback"), False)
        )
        layer, m = (
            self.layers.get(layer_call) or self._new_layer(layer_call, problem, kernel, l2),
            problem["m"],
        )
        if not settled:
            in_range = layer.ranges.at(m) if answer.source == "fallback" else None
            better = self.learned.get((layer.key, m)) or in_range
            if isinstance(better, str):
                raise Refused(better)
            answer, settled = better or answer, better is not None
        return Use(layer, m, answer, settled)

    def _new_layer(self, call: Hashable, problem: Mapping[str, Any], kernel: str, l2: str) -> Layer:
        layer = Layer(problem, kernel, l2)
        if len(self.layers) >= MOST_KEPT or len(self._ranges) >= MOST_KEPT:
            self.layers, self._ranges = {}, {}
        layer.ranges = self._ranges.setdefault(layer.key, layer.ranges)
        if self.snapshot:
            layer.stored = self.snapshot.stored(kernel, l2)
            if parts := self.snapshot.ranges(kernel, l2, layer.suffix[1:]):
                layer.ranges.add(1, parts)
        self.layers[call] = layer
        return layer

"""The ranges of M that are known for one layer."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

from tilewright_client._problem import MAX_DIMENSION
from tilewright_client.answer import Answer

Part = tuple[int, "str | None", "dict[str, int] | None"]
"""A range's last M, its kernel and its tiling. A gap has neither."""


class Ranges:
    """One thread may `add` while others read."""

    def __init__(self) -> None:
        self.table: tuple[list[int], list[Answer | None]] = ([MAX_DIMENSION], [None])
        """The last M of each stretch, and its answer."""
        self.asked = False
        """Whether the service has been asked about some M of the layer."""
        self._spans: dict[int, list[Part]] = {}

    def at(self, m: int) -> Answer | None:
        last_ms, answers = self.table
        return answers[bisect_left(last_ms, m)]

    def covers(self, m: int) -> bool:
        """Say whether M lies in a range or in a known gap."""
        return any(first <= m <= parts[-1][0] for first, parts in self._spans.items())

    def first_unknown(self) -> int | None:
        m = 1
        while m in self._spans:
            m = self._spans[m][-1][0] + 1
        return m if m <= MAX_DIMENSION else None

    def add(self, first_m: int, parts: Iterable[Part]) -> None:
        self._spans = {**self._spans, first_m: list(parts)}
        stretches: list[Part] = []
        for first, span in sorted(self._spans.items()):
            if first - 1 > (stretches[-1][0] if stretches else 0):
                stretches.append((first - 1, None, None))
            stretches += span
        stretches.append((MAX_DIMENSION, None, None))
        self.table = (
            [last_m for last_m, _, _ in stretches],
            [
                Answer(kernel, dict(tiling), "range") if kernel and tiling else None
                for _, kernel, tiling in stretches
            ],
        )

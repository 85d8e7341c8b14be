"""Times launches between events on the device's stream."""

from __future__ import annotations

import statistics
from collections.abc import Callable

import torch

ROUND = 5
FEWEST_SAMPLES, MOST_SAMPLES = 15, 100
PRECISION = 0.005
"""Sampling ends once the median's standard error is this share of it."""
SLOW = 1.5
"""A candidate whose fastest sample is this many times the best time gets one round."""
ENOUGH_US = 2e6
_WARM_UP_SWEEPS = 200
"""Some tens of milliseconds of work, which lift an idle chip's clock to its rated speed."""
_LEAD_SWEEPS = 16


class Timer:
    def __init__(self, l2_bytes: int) -> None:
        self._ballast = torch.zeros(2 * l2_bytes // 4).npu()

    def samples_us(self, launch: Callable[[], object], l2: str, best_us: float | None) -> list[float]:
        self._sweep(_WARM_UP_SWEEPS)
        launch()
        samples = self._round(launch, l2)
        while not enough(samples, best_us):
            samples += self._round(launch, l2)
        return samples

    def _sweep(self, count: int) -> None:
        """Evicts all of L2. It only reads, so the next kernel has no write-backs to pay for."""
        for _ in range(count):
            torch.sum(self._ballast)

    def _round(self, launch: Callable[[], object], l2: str) -> list[float]:
        """The sweeps also keep the device behind the host, so no launch gap falls between two events."""
        pairs = [[torch.npu.Event(enable_timing=True) for _ in range(2)] for _ in range(ROUND)]
        self._sweep(_LEAD_SWEEPS)
        for start, end in pairs:
            self._sweep(1)
            if l2 == "warm":
                launch()
            start.record()
            launch()
            end.record()
        torch.npu.synchronize()
        return [start.elapsed_time(end) * 1e3 for start, end in pairs]


def enough(samples: list[float], best_us: float | None) -> bool:
    if best_us is not None and min(samples) > SLOW * best_us:
        return True
    if len(samples) >= MOST_SAMPLES or sum(samples) >= ENOUGH_US:
        return True
    median = statistics.median(samples)
    # For normal noise, the median's standard error is 1.86 median deviations over the root of the count.
    error = 1.86 * statistics.median(abs(sample - median) for sample in samples) / len(samples) ** 0.5
    return len(samples) >= FEWEST_SAMPLES and error <= PRECISION * median

"""Times launches by the profiler's task durations, as the vendor's tools do, or else between events."""

from __future__ import annotations

import csv
import functools
import os
import statistics
import tempfile
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from pathlib import Path

import torch

TASK_DURATION, EVENTS = "task_duration", "events"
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
_LEAST_US = 0.01
"""Stands for a sample that was no longer than an empty pair of events."""

Launch = Callable[[], object]


class TimingError(RuntimeError):
    """The profiler gave no usable times. That is a fault of the host, whatever the tiling."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}: set TILEWRIGHT_TIMING={EVENTS} to time without the profiler")


class Timer:
    def __init__(self, l2_bytes: int) -> None:
        self._ballast = torch.zeros(2 * l2_bytes // 4).npu()

    @property
    def method(self) -> str:
        return TASK_DURATION if self._tasks_per_sweep else EVENTS

    def samples_us(self, launch: Launch, l2: str, best_us: float | None) -> list[float]:
        """Time the launch. Reading a profile takes seconds, so events first find the number of samples."""
        self._sweep(_WARM_UP_SWEEPS)
        launch()
        samples = self._between_events(launch, l2)
        while not enough(samples, best_us):
            samples += self._between_events(launch, l2)
        return self._task_durations(launch, l2, len(samples)) if self._tasks_per_sweep else samples

    @functools.cached_property
    def _tasks_per_sweep(self) -> int:
        """Try the profiler. Give 0 where it is not wanted or does not work."""
        if os.environ.get("TILEWRIGHT_TIMING") == EVENTS:
            return 0
        try:
            count, rest = divmod(len(_profiled(lambda: self._sweep(ROUND))), ROUND)
        except TimingError:
            return 0
        return 0 if rest else count

    def _sweep(self, count: int) -> None:
        """Evict all of L2. It only reads, so the next kernel has no write-backs to pay for."""
        for _ in range(count):
            torch.sum(self._ballast)

    def _between_events(self, launch: Launch, l2: str) -> list[float]:
        """Give a round of samples, less what a pair of events takes with nothing between them.

        The sweeps also keep the device behind the host, so no launch gap falls between two events.
        """
        events = [[torch.npu.Event(enable_timing=True) for _ in range(4)] for _ in range(ROUND)]
        self._sweep(_LEAD_SWEEPS)
        for empty_start, empty_end, start, end in events:
            self._sweep(1)
            empty_start.record()
            empty_end.record()
            if l2 == "warm":
                launch()
            start.record()
            launch()
            end.record()
        torch.npu.synchronize()
        empty_ms = statistics.median(start.elapsed_time(end) for start, end, _, _ in events)
        return [max(1e3 * (start.elapsed_time(end) - empty_ms), _LEAST_US) for _, _, start, end in events]

    def _task_durations(self, launch: Launch, l2: str, count: int) -> list[float]:
        """Give for each launch the sum of its tasks. They are told from the sweeps' by their places."""
        launches = 2 if l2 == "warm" else 1

        def work() -> None:
            # The clock may have dropped again while the profiler started.
            self._sweep(_WARM_UP_SWEEPS)
            for _ in range(count):
                self._sweep(1)
                for _ in range(launches):
                    launch()

        durations = _profiled(work)[_WARM_UP_SWEEPS * self._tasks_per_sweep :]
        tasks, rest = divmod(len(durations) - count * self._tasks_per_sweep, count * launches)
        if tasks < 1 or rest:
            raise TimingError("the profile does not show every launch")
        period = len(durations) // count
        return [sum(durations[end - tasks : end]) for end in range(period, len(durations) + 1, period)]


def _profiled(work: Callable[[], None]) -> list[float]:
    """Give the durations of the device's tasks during the work, in the order that they started.

    Time that two tasks share, as a scheduler on the AI CPU does with its kernel, counts for the first alone.
    """
    with tempfile.TemporaryDirectory(dir=".") as folder:
        try:
            from torch_npu import profiler

            with profiler.profile(
                activities=[profiler.ProfilerActivity.NPU],
                on_trace_ready=profiler.tensorboard_trace_handler(str(Path(folder).resolve())),
            ):
                work()
                torch.npu.synchronize()
            [table] = Path(folder).rglob("kernel_details.csv")
            with table.open(newline="", encoding="utf-8-sig") as file:
                tasks = [
                    (Decimal(row["Start Time(us)"]), Decimal(row["Duration(us)"]))
                    for row in csv.DictReader(file)
                ]
        except (ImportError, OSError, RuntimeError, ValueError, KeyError, InvalidOperation) as error:
            # A fault of the kernel itself is raised again here, and so is not put down to the profiler.
            torch.npu.synchronize()
            raise TimingError(f"the profiler failed ({type(error).__name__}: {error})") from None
    durations, busy_until = [], Decimal(0)
    for start, duration in sorted(tasks):
        durations.append(float(max(start + duration - max(start, busy_until), Decimal(0))))
        busy_until = max(busy_until, start + duration)
    return durations


def enough(samples: list[float], best_us: float | None) -> bool:
    if best_us is not None and min(samples) > SLOW * best_us:
        return True
    if len(samples) >= MOST_SAMPLES or sum(samples) >= ENOUGH_US:
        return True
    median = statistics.median(samples)
    # For normal noise, the median's standard error is 1.86 median deviations over the root of the count.
    error = 1.86 * statistics.median(abs(sample - median) for sample in samples) / len(samples) ** 0.5
    return len(samples) >= FEWEST_SAMPLES and error <= PRECISION * median

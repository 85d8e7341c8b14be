"""Counts the calls that were taken and those that were passed on, with the reasons."""

from __future__ import annotations

import threading
import warnings
from collections import Counter

from .winners import CallProblem

TAKEN = "taken"
NO_WINNER = "no_winner"
UNSUPPORTED = "unsupported_call"
SMALL_GAIN = "gain_below_host_cost"
UNCHECKED = "not_checked_yet"
OTHER_CHIP = "other_chip"
STALE = "stale_toolchain"
NO_LIBRARY = "missing_library"
WRONG_RESULT = "wrong_result"
FAILED_LAUNCH = "failed_launch"

MOST_COUNTS = 20_000
"""Prefill's M is free, so the problems of a long run have no bound of their own."""


class Count:
    """The calls of one problem that had one outcome."""

    __slots__ = ("calls", "is_final", "reported")

    def __init__(self, outcome: str) -> None:
        self.calls = self.reported = 0
        self.is_final = outcome != SMALL_GAIN
        """Whether a call that is being captured would be passed on too."""


class Tally:
    def __init__(self) -> None:
        self.counts: dict[tuple[CallProblem | None, str], Count] = {}
        self._earlier: Counter[str] = Counter()
        self._warned: set[str] = set()
        self._lock = threading.Lock()

    def count_of(self, problem: CallProblem | None, outcome: str) -> Count:
        return self.counts.get((problem, outcome)) or self.counts.setdefault(
            (problem, outcome), Count(outcome)
        )

    def totals(self) -> Counter[str]:
        """Give the calls by outcome."""
        totals = self._earlier.copy()
        for (_, outcome), count in self.counts.copy().items():
            totals[outcome] += count.calls
        return +totals

    def forget_problems(self) -> None:
        """Keep only the totals."""
        with self._lock:
            self._earlier, self.counts = self.totals(), {}

    def warn_once(self, reason: str, text: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            warnings.warn(f"Tilewright: {text}", RuntimeWarning, stacklevel=2)

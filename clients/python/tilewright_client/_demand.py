"""Tells the service which calls fell back, so that a campaign can tune them."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Sequence
from typing import Any

from tilewright_client._npu.tally import TAKEN, Tally
from tilewright_client._npu.winners import CallProblem
from tilewright_client._problem import canonical
from tilewright_client._service import Rejected, Service
from tilewright_client._snapshot import Snapshot
from tilewright_client.answer import Refused

_PROBLEMS_IN_A_REPORT = 1000


class DemandReporter:
    """Sends counts only, so the work grows with the problems and not with their calls."""

    def __init__(self, service: Service, tally: Tally, l2: str) -> None:
        self._service, self._tally, self._l2 = service, tally, l2
        self._snapshot: Snapshot | None = None
        self._unsent: tuple[str, list[dict[str, Any]]] | None = None

    def report(self, kernels: Sequence[str]) -> None:
        """Send the calls since the last report. One whose reply was lost goes first, under the same name."""
        self._send()
        due = [
            (count.calls - count.reported, problem, count)
            for (problem, outcome), count in self._tally.counts.copy().items()
            if problem is not None and outcome != TAKEN and count.calls > count.reported
        ]
        if not due:
            return
        self._snapshot = self._service.newer_snapshot() or self._snapshot
        due.sort(key=lambda each: -each[0])
        wanted = []
        for calls, problem, count in due[:_PROBLEMS_IN_A_REPORT]:
            count.reported += calls
            if kernel := self._kernel_to_tune(problem, kernels):
                wanted.append({**problem._asdict(), "kernel": kernel, "l2": self._l2, "calls": calls})
        if wanted:
            self._unsent = uuid.uuid4().hex, wanted
            self._send()

    def _kernel_to_tune(self, problem: CallProblem, kernels: Sequence[str]) -> str | None:
        """Give the first of the kernels that takes the problem, unless it is measured already."""
        if self._snapshot is None:
            return None
        for kernel in kernels:
            try:
                fields = canonical(problem._asdict(), self._snapshot.spellings)
                answer, _ = self._snapshot.find(kernel, fields, self._l2)
            except Refused as refusal:
                if len(kernels) == 1:  # The user's own choice, which may be misspelt.
                    with contextlib.suppress(Warning):  # Where warnings are errors, the report must go on.
                        self._tally.warn_once("demand", f"some calls do not become demand: {refusal}")
            else:
                return None if answer.source == "measured" and not answer.stale else kernel
        return None

    def _send(self) -> None:
        if self._unsent:
            try:
                self._service.report(*self._unsent)
            except Rejected:
                self._unsent = None  # Or it would stand before all later reports for ever.
                raise
            self._unsent = None

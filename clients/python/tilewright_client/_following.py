"""Keeps a router in step with the service: new winners come in, and calls that fell back go out as demand."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from tilewright_client._demand import DemandReporter
from tilewright_client._libraries import Libraries
from tilewright_client._npu.tally import Tally
from tilewright_client._npu.winners import Winners
from tilewright_client._service import Service

TIMEOUT_S = 10.0
LAST_REPORT_S = 5.0
"""The longest that `disable()`, or the end of the process, waits for the service."""
SERVICE_FAULTS = (OSError, HTTPException, ValueError, LookupError, TypeError)
"""What a dead or slow service can cause, or something else that answers at its address."""


class Follower:
    def __init__(
        self,
        url: str,
        libraries: Libraries,
        *,
        token: str | None,
        l2: str,
        max_cores: int | None,
        kernel: str | None,
        refresh_s: float,
    ) -> None:
        self._url, self._libraries, self._token = url.rstrip("/"), libraries, token
        self._l2, self._kernel, self._refresh_s = l2, kernel, refresh_s
        self._core_limit = {"max_cores": max_cores} if max_cores else {}
        self._etag = ""
        self._winners: Winners | None = None
        self._is_stopped = False
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None

    def first_winners(self) -> Winners:
        """Wait for the service's winners and find their libraries. Raises one of `SERVICE_FAULTS`."""
        outcome: list[Winners | Exception | None] = []

        def fetch() -> None:
            try:
                outcome.append(self._fetch())
            except SERVICE_FAULTS as fault:
                outcome.append(fault)

        # A socket's timeout starts again with every byte, so the whole is bounded from another thread.
        thread = threading.Thread(target=fetch, daemon=True)
        thread.start()
        thread.join(TIMEOUT_S)
        [winners] = outcome[:1] or [None]
        if not isinstance(winners, Winners):
            raise winners or TimeoutError(f"no winners came in {TIMEOUT_S:.0f} s")
        self._libraries.prepare(winners)
        return winners

    def start(self, soc: str, tally: Tally, use: Callable[[Winners], None]) -> None:
        """Follow in a thread of this process. `use` gets the winners when they or the libraries change."""
        self._wake = threading.Event()
        self._thread = threading.Thread(
            target=self._follow, args=(soc, tally, use), name="tilewright-enable", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Stop following, after a last report: a short program may end before the first one is due."""
        self._is_stopped = True
        self._wake.set()
        if thread := self._thread:
            self._thread = None
            thread.join(LAST_REPORT_S)

    def _follow(self, soc: str, tally: Tally, use: Callable[[Winners], None]) -> None:
        service = Service(self._url, {"soc": soc, **self._core_limit}, self._token, TIMEOUT_S)
        demand, in_use, is_last = DemandReporter(service, tally, self._l2), None, False
        while not is_last:
            is_last = self._is_stopped or self._wake.wait(self._refresh_s)
            try:
                self._fetch()
                if self._winners:
                    demand.report([self._kernel.lower()] if self._kernel else self._winners.demand_kernels)
            except SERVICE_FAULTS as fault:
                with contextlib.suppress(Warning):  # Where warnings are errors, this thread must go on.
                    self.warn(tally, fault)
            try:
                if not is_last and (winners := self._winners):
                    has_new_libraries = self._libraries.prepare(winners)
                    if has_new_libraries or winners is not in_use:
                        use(in_use := winners)
            except RuntimeError:
                return  # Python is exiting, and starts no more threads.

    def warn(self, tally: Tally, fault: Exception) -> None:
        tally.warn_once("service", f"the service gave no answer, so calls keep to the winners known: {fault}")

    def _fetch(self) -> Winners | None:
        """Give the service's winners, or None while the last ones are current."""
        query = {"l2": self._l2, **self._core_limit}
        headers = {"If-None-Match": self._etag}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        request = Request(f"{self._url}/v1/winners?{urlencode(query)}", headers=headers)
        try:
            # A lab's proxy leads to the internet, and the service is not there.
            with build_opener(ProxyHandler({})).open(request, timeout=TIMEOUT_S) as reply:
                self._winners, self._etag = Winners(reply.read()), reply.headers.get("ETag", "")
        except HTTPError as error:
            with error:
                if error.code == 304:
                    return None
                raise
        return self._winners

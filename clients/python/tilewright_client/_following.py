"""Keeps a router in step with the service: new winners come in, and calls that fell back go out as demand."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from tilewright_client._libraries import Libraries
from tilewright_client._npu.tally import TAKEN, Tally
from tilewright_client._npu.winners import CallProblem, Winners
from tilewright_client.answer import Refused
from tilewright_client.client import Client

TIMEOUT_S = 10.0
SERVICE_FAULTS = (OSError, HTTPException, ValueError)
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
        self._l2, self._max_cores, self._kernel, self._refresh_s = l2, max_cores, kernel, refresh_s
        self._etag = ""
        self._winners: Winners | None = None
        self._stopped = False
        self._wake = threading.Event()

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
        threading.Thread(
            target=self._follow, args=(soc, tally, use), name="tilewright-enable", daemon=True
        ).start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def _follow(self, soc: str, tally: Tally, use: Callable[[Winners], None]) -> None:
        with contextlib.ExitStack() as stack:
            client, in_use = None, None
            while not (self._wake.wait(self._refresh_s) or self._stopped):
                try:
                    self._fetch()
                    if (winners := self._winners) is None:
                        continue
                    if self._libraries.prepare(winners) or winners is not in_use:
                        use(in_use := winners)
                    client = client or stack.enter_context(self._new_client(soc))
                    self._report(client, tally, [self._kernel] if self._kernel else winners.demand_kernels)
                except SERVICE_FAULTS as fault:
                    with contextlib.suppress(Warning):  # Where warnings are errors, this thread must go on.
                        self.warn(tally, fault)
                except RuntimeError:
                    return  # Python is exiting, and starts no more threads.

    def warn(self, tally: Tally, fault: Exception) -> None:
        tally.warn_once("service", f"the service gave no answer, so calls keep to the winners known: {fault}")

    def _fetch(self) -> Winners | None:
        """Give the service's winners, or None while the last ones are current."""
        query = {"l2": self._l2, **({"max_cores": self._max_cores} if self._max_cores else {})}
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

    def _new_client(self, soc: str) -> Client:
        return Client(
            self._url,
            soc=soc,
            l2=self._l2,
            max_cores=self._max_cores,
            token=self._token,
            refresh_s=self._refresh_s,
        )

    def _report(self, client: Client, tally: Tally, kernels: list[str]) -> None:
        """Look up each call that fell back. The client tells the service of those that are not measured."""
        for (problem, outcome), count in tally.counts.copy().items():
            calls = count.calls - count.reported
            if problem is not None and outcome != TAKEN and calls:
                count.reported += calls
                _look_up(client, problem, kernels, calls)


def _look_up(client: Client, problem: CallProblem, kernels: list[str], calls: int) -> None:
    """Ask for the first of the kernels that takes the problem."""
    fields = problem._asdict()
    for kernel in kernels:
        with contextlib.suppress(Refused):
            for _ in range(calls):
                client.lookup(**fields, kernel=kernel)
            return

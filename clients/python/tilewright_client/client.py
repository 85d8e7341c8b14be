"""Lookups for a kernel's launch path: local, and never held up by the service."""

from __future__ import annotations

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from tilewright_client._problem import canonical, key_of
from tilewright_client._service import FAULTS, Rejected, Service
from tilewright_client._snapshot import Snapshot
from tilewright_client.answer import Answer, Refused

_MOST_KEPT = 200_000
_MOST_REPORTED = 1000
_REPORTED_AT_ONCE = 25
_MISS_PAUSE_S = 0.05

_log = logging.getLogger("tilewright_client")
_clients: weakref.WeakSet[Client] = weakref.WeakSet()


class _Use:
    """One way of calling `lookup`, and how often it was called since the service last heard of it."""

    __slots__ = ("answer", "calls", "key", "question", "settled")

    def __init__(self, key: Hashable, question: dict[str, Any], answer: Answer, settled: bool) -> None:
        self.key, self.answer, self.settled, self.calls = key, answer, settled, 0
        self.question = None if answer.source == "measured" and not answer.stale else question


class Client:
    """Answers from a snapshot, which comes from the service at `url`, from a file, or from both.

    With both, the file serves until the service has answered. With only a `url`, the constructor waits
    `timeout_s` for the first snapshot; if none comes, lookups give a fallback with no tiling until one does.
    It can be shared between threads, and used after `fork`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        snapshot: str | os.PathLike[str] | None = None,
        soc: str | None = None,
        kernel: str = "catlass",
        l2: str = "cold",
        max_cores: int | None = None,
        token: str | None = None,
        refresh_s: float = 5.0,
        timeout_s: float = 10.0,
    ) -> None:
        self._snapshot = None if snapshot is None else _read(Path(snapshot), soc, max_cores)
        if self._snapshot:
            soc, max_cores = self._snapshot.soc, self._snapshot.cores
        elif not (url and soc):
            raise ValueError("give a snapshot file, or a url and a soc")
        chip = {"soc": soc} if max_cores is None else {"soc": soc, "max_cores": max_cores}
        self._service = Service(url, chip, token, timeout_s) if url else None
        self._kernel, self._l2, self._refresh_s, self._timeout_s = kernel, l2, refresh_s, timeout_s
        self._learned: dict[Hashable, Answer | str] = {}
        self._closed = self._failing = False
        self._start_afresh()
        _clients.add(self)
        if self._snapshot is None:
            self._within_timeout(self._refresh)
        self._keep_following()

    def lookup(
        self,
        m: int,
        n: int,
        k: int,
        dtype: object = "fp16",
        trans_a: bool = False,
        trans_b: bool = False,
        wait: bool = False,
        **fields: Any,
    ) -> Answer:
        """The best tiling known here. `fields` are the problem's others, and `kernel` and `l2`.

        A miss gives a legal fallback at once; with `wait`, the service has `timeout_s` to give better.
        Raises `Refused` where the kernel cannot take the problem.
        """
        call: Hashable = (m, n, k, dtype, trans_a, trans_b)
        if fields:
            call = (call, *fields.items())
        try:
            use = self._uses[call]
        except KeyError:
            given = {"m": m, "n": n, "k": k, "dtype": dtype, "trans_a": trans_a, "trans_b": trans_b}
            use = self._first_use(call, {**given, **fields}, wait)
        if wait and not use.settled:
            return self._wait_for(use)
        use.calls += 1
        return use.answer

    def close(self) -> None:
        """Ends the background work. Lookups go on from what is known."""
        self._closed = True
        self._missed.set()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_afresh(self) -> None:
        """Also in a forked child, which inherits no thread, and must not report its parent's calls."""
        self._uses: dict[Hashable, _Use] = {}
        self._missed = threading.Event()
        self._unfollowed = threading.Lock()

    def _first_use(self, call: Hashable, fields: dict[str, Any], wait: bool) -> _Use:
        # In this order: a refresh changes them in the other, so an old answer never enters the new table.
        uses, snapshot = self._uses, self._snapshot
        kernel, l2 = str(fields.pop("kernel", self._kernel)).lower(), fields.pop("l2", self._l2)
        if l2 not in ("cold", "warm"):
            raise ValueError(f"l2: {l2!r} is not one of cold, warm")
        problem = canonical(fields, snapshot.spellings if snapshot else {})
        key = kernel, l2, key_of(problem)
        answer, settled = (
            snapshot.find(kernel, problem, l2) if snapshot else (Answer(kernel, None, "fallback"), False)
        )
        if not settled and (learned := self._learned.get(key)):
            if isinstance(learned, str):
                raise Refused(learned)
            answer, settled = learned, True
        if len(uses) >= _MOST_KEPT:
            uses.clear()
        # An older service knows no `weight_dtype`, so a blank one is not sent.
        asked = {name: value for name, value in problem.items() if value != ""}
        use = uses[call] = _Use(key, {**asked, "kernel": kernel, "l2": l2}, answer, settled)
        self._keep_following()
        if not (settled or wait):
            self._missed.set()
        return use

    def _wait_for(self, use: _Use) -> Answer:
        """Its own request counts this call, so the background thread must not see it too."""
        self._within_timeout(lambda service: self._report(service, [use]))
        if isinstance(reason := self._learned.get(use.key), str):
            raise Refused(reason)
        use.calls += not use.settled
        return use.answer

    def _within_timeout(self, work: Callable[[Service], None]) -> None:
        """A socket's timeout starts again with every byte, so the whole is bounded from another thread."""
        if self._service is None or self._closed:
            return
        faults: list[Exception | None] = []
        thread = threading.Thread(target=lambda: faults.append(self._attempt(work)), daemon=True)
        thread.start()
        thread.join(self._timeout_s)
        if faults and isinstance(faults[0], Rejected):
            raise ValueError(str(faults[0]))

    def _attempt(self, work: Callable[[Service], None]) -> Exception | None:
        assert self._service
        try:
            work(self._service)
        except FAULTS as fault:
            if not self._failing:
                _log.warning("no answer from the Tilewright service, so lookups stay local: %s", fault)
            self._failing = True
            return fault
        self._failing = False
        return None

    def _keep_following(self) -> None:
        if self._service and self._unfollowed.acquire(blocking=False):
            arguments = weakref.ref(self), self._missed, self._refresh_s
            threading.Thread(target=_follow, args=arguments, name="tilewright-client", daemon=True).start()

    def _refresh(self, service: Service) -> None:
        if snapshot := service.newer_snapshot():
            self._snapshot = snapshot
            self._uses = {}

    def _round(self, whole: bool) -> None:
        """Asks about the misses. A whole round also reports the predictions in use, and then refreshes."""
        if self._failing and not whole:
            return
        due = [
            use
            for use in self._uses.copy().values()
            if use.question and use.calls and (whole or not use.settled)
        ]
        due.sort(key=lambda use: (use.settled, -use.calls))
        if due:
            self._attempt(lambda service: self._report(service, due[:_MOST_REPORTED]))
        if whole:
            self._attempt(self._refresh)

    def _report(self, service: Service, uses: Sequence[_Use]) -> None:
        for start in range(0, len(uses), _REPORTED_AT_ONCE):
            part = [(use, use.calls) for use in uses[start : start + _REPORTED_AT_ONCE]]
            outcomes = service.ask([{**(use.question or {}), "calls": max(calls, 1)} for use, calls in part])
            if len(self._learned) >= _MOST_KEPT:
                self._learned.clear()
            for (use, calls), outcome in zip(part, outcomes):
                use.calls -= calls
                if outcome:
                    self._learned[use.key] = outcome
                if isinstance(outcome, Answer):
                    use.answer, use.settled = outcome, True
                elif outcome:
                    self._uses = {}


def _follow(reference: weakref.ref[Client], missed: threading.Event, refresh_s: float) -> None:
    """Holds the client only during a round, so one that is dropped unclosed still lets this thread end."""
    next_whole = time.monotonic()
    while True:
        missed.wait(max(0, next_whole - time.monotonic()))
        time.sleep(_MISS_PAUSE_S)  # The misses of one step travel together.
        missed.clear()
        client = reference()
        if client is None or client._closed:
            return
        whole = time.monotonic() >= next_whole
        client._round(whole)
        del client
        if whole:
            next_whole = time.monotonic() + refresh_s


def _read(path: Path, soc: str | None, max_cores: int | None) -> Snapshot:
    """Another chip's tilings, or those for more cores than the caller has, could hang the device."""
    try:
        snapshot = Snapshot(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if soc and soc.lower().removeprefix("ascend") != snapshot.soc.lower().removeprefix("ascend"):
        raise ValueError(f"{path}: the snapshot is for {snapshot.soc}, not {soc}")
    if max_cores is not None and min(max_cores, snapshot.chip_cores) != snapshot.cores:
        raise ValueError(f"{path}: the snapshot is for {snapshot.cores} cores, not {max_cores}")
    return snapshot


def _after_fork() -> None:
    for client in list(_clients):
        client._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

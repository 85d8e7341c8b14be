"""Lookups for a kernel's launch path: local, and never held up by the service."""

from __future__ import annotations

import logging
import os
import threading
import time
import uuid
import weakref
from bisect import bisect_left
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from tilewright_client._known import MOST_KEPT, Known, Use
from tilewright_client._misses import Misses
from tilewright_client._service import Rejected, Service
from tilewright_client._snapshot import Snapshot
from tilewright_client.answer import Answer, Refused

_MOST_REPORTED = 1000
_MISS_PAUSE_S = 0.02
_RETRY_S = 0.25

_log = logging.getLogger("tilewright_client")
_clients: weakref.WeakSet[Client] = weakref.WeakSet()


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
        first = None if snapshot is None else _read(Path(snapshot), soc, max_cores)
        if first:
            soc, max_cores = first.soc, first.cores
        elif not (url and soc):
            raise ValueError("give a snapshot file, or a url and a soc")
        chip = {"soc": soc} if max_cores is None else {"soc": soc, "max_cores": max_cores}
        self._service = Service(url, chip, token, timeout_s) if url else None
        self._kernel, self._l2, self._refresh_s, self._timeout_s = kernel, l2, refresh_s, timeout_s
        self._known = Known(first)
        self._closed = self._failing = False
        self._start_afresh()
        _clients.add(self)
        if first is None:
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
        """Give the best tiling known here. `fields` are the problem's others, and `kernel` and `l2`.

        A miss gives a legal fallback at once; with `wait`, the service has `timeout_s` to give better.
        Raises `Refused` where the kernel cannot take the problem.
        """
        call: tuple[Hashable, ...] = (m, n, k, dtype, trans_a, trans_b)
        if fields:
            call += tuple(fields.items())
        use = self._known.uses.get(call)
        if use is None:
            known = self._known
            use = _from_ranges(known, call[1:], m)
            if use is None:
                given = {"m": m, "n": n, "k": k, "dtype": dtype, "trans_a": trans_a, "trans_b": trans_b}
                use = self._first_use(known, call[1:], {**given, **fields}, wait)
            if len(known.uses) >= MOST_KEPT:
                known.uses = {}
            known.uses[call] = use
        use.calls += 1
        if wait and not use.settled:
            self._wait_for(self._known, use)
        return use.answer

    def close(self) -> None:
        """End the background work. Lookups go on from what is known."""
        self._closed = True
        self._missed.set()
        self._closing.set()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_afresh(self) -> None:
        """Also run in a forked child, which inherits no thread, and must not report its parent's calls."""
        self._known.uses, self._known.layers = {}, {}
        self._misses = Misses()
        self._uncounted: list[Use] = []
        self._unsent: tuple[str, list[dict[str, Any]]] | None = None
        self._missed, self._closing = threading.Event(), threading.Event()
        self._unfollowed = threading.Lock()

    def _first_use(self, known: Known, layer_call: Hashable, fields: dict[str, Any], wait: bool) -> Use:
        kernel, l2 = str(fields.pop("kernel", self._kernel)).lower(), fields.pop("l2", self._l2)
        if l2 not in ("cold", "warm"):
            raise ValueError(f"l2: {l2!r} is not one of cold, warm")
        use = known.first_use(layer_call, fields, kernel, l2)
        self._keep_following()
        if self._service and not (use.settled or wait):
            self._misses.waiting.append(use)
            self._missed.set()
        return use

    def _wait_for(self, known: Known, use: Use) -> None:
        self._within_timeout(lambda service: self._misses.settle(service, known, [use]))
        if isinstance(reason := known.learned.get((use.layer.key, use.m)), str):
            raise Refused(reason)
        if self._service and not use.settled:
            self._misses.waiting.append(use)
        self._missed.set()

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
        """Give any fault back: whatever answers at the service's address must not end a thread."""
        assert self._service
        try:
            work(self._service)
        except Exception as fault:
            if not self._failing:
                _log.warning("no answer from the Tilewright service, so lookups stay local: %s", fault)
            self._failing = True
            return fault
        self._failing = False
        return None

    def _keep_following(self) -> None:
        """Start two threads, so that neither slow misses nor a slow snapshot holds up the other."""
        if self._service and self._unfollowed.acquire(blocking=False):
            for name, loop in (("tilewright-client", _follow), ("tilewright-misses", _ask_about_misses)):
                threading.Thread(target=loop, args=(weakref.ref(self),), name=name, daemon=True).start()

    def _refresh(self, service: Service) -> None:
        if snapshot := service.newer_snapshot():
            former, self._known = self._known, Known(snapshot, self._known)
            self._uncounted += [use for use in former.uses.copy().values() if use.is_demand]

    def _report(self, service: Service) -> None:
        """Send the calls of unmeasured problems. A report whose reply is lost is sent again unchanged."""
        if self._unsent is None:
            due = [use for use in (*self._uncounted, *self._known.uses.copy().values()) if use.is_demand]
            self._uncounted = []
            counts = [(use, use.calls) for use in sorted(due, key=lambda use: -use.calls)[:_MOST_REPORTED]]
            for use, calls in counts:
                use.calls -= calls
            if not counts:
                return
            self._unsent = (
                uuid.uuid4().hex,
                [{**use.question, "calls": min(calls, 2**30)} for use, calls in counts],
            )
        try:
            service.report(*self._unsent)
        except Rejected:
            self._unsent = None  # Or it would stand before all later reports for ever.
            raise
        self._unsent = None

    def _follow_once(self) -> None:
        self._attempt(self._refresh)
        self._attempt(self._report)
        del self._uncounted[MOST_KEPT:]

    def _ask_once(self) -> float:
        """Work on the misses, and give the seconds until there is more to do."""
        misses, before = self._misses, len(self._misses.waiting)
        if not (before or misses.incomplete):
            return self._refresh_s
        if self._attempt(lambda service: misses.step(service, self._known)):
            return self._refresh_s
        return 0 if misses.waiting and len(misses.waiting) != before else _RETRY_S


def _from_ranges(known: Known, layer_call: Hashable, m: int) -> Use | None:
    """Answer a new M of a layer that is in use, with no parsing. None leaves it to the long way."""
    layer = known.layers.get(layer_call)
    if layer is None or type(m) is not int or not 0 < m <= layer.largest_m:
        return None
    last_ms, answers = layer.ranges.table
    answer = answers[bisect_left(last_ms, m)]
    if answer is None or (known.learned and (layer.key, m) in known.learned):
        return None
    key = f"{m}{layer.suffix}"
    for stored in layer.stored:
        if key in stored:
            return None
    return Use(layer, m, answer, True)


def _follow(reference: weakref.ref[Client]) -> None:
    """Hold the client only during a round, so that one that is dropped unclosed still ends this thread."""
    while (client := reference()) and not client._closed:
        client._follow_once()
        closing, pause_s = client._closing, client._refresh_s
        del client
        closing.wait(pause_s)


def _ask_about_misses(reference: weakref.ref[Client]) -> None:
    while (client := reference()) and not client._closed:
        client._missed.clear()
        pause_s = client._ask_once()
        # A new miss is no reason to hurry back to a service that is failing.
        wake = client._closing if client._failing and pause_s > _RETRY_S else client._missed
        del client
        if pause_s and wake.wait(pause_s):
            time.sleep(_MISS_PAUSE_S)  # The misses of one step travel together.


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
    if not snapshot.basis:
        _log.warning("%s is from the first release and may hold wrong kernels: export it again", path)
    return snapshot


def _after_fork() -> None:
    for client in list(_clients):
        client._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

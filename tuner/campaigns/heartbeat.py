"""DBOS has no failover of its own: a worker counts as dead once its heartbeats stop."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from db import Database, DatabaseError, workers
from db.workers import Member
from search_spaces import FieldError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Periods:
    heartbeat_s: float = 1.0
    lost_after_s: float = 20.0

    def __post_init__(self) -> None:
        if not 0.01 <= self.heartbeat_s <= 600:
            raise FieldError("heartbeat", "must be from 0.01 to 600 seconds")
        if not 3 * self.heartbeat_s <= self.lost_after_s <= 24 * 3600:
            raise FieldError("lost-after", "must be at least three heartbeats, and at most a day")


class Heartbeat:
    """Beats on a thread of its own, so that a long measurement does not look like death."""

    def __init__(self, db: Database, member: Member, periods: Periods) -> None:
        self._db, self._member, self._periods = db, member, periods
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._beat_at = self._steady_at = time.monotonic()

    @property
    def steady(self) -> bool:
        """False for a while after a gap in its own beats: an outage makes all the others look dead."""
        return self._steady_at <= time.monotonic() < self._beat_at + self._periods.lost_after_s

    def __enter__(self) -> "Heartbeat":
        self._beat()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        with suppress(DatabaseError):  # The others then notice the silence instead.
            self._beat(stopped=True)

    def _run(self) -> None:
        reached = True
        while not self._ended.wait(self._periods.heartbeat_s):
            try:
                self._beat()
            except DatabaseError as error:
                if reached:
                    _log.warning("%s; trying again until it answers", error)
                reached = False
            else:
                if not reached:
                    _log.info("the database answers again")
                reached = True

    def _beat(self, *, stopped: bool = False) -> None:
        patience_s = self._periods.lost_after_s
        with self._db.write() as connection:
            workers.beat(connection, self._member, patience_s, stopped=stopped)
        now = time.monotonic()
        if now - self._beat_at > patience_s / 2:
            self._steady_at = now + patience_s
        self._beat_at = now

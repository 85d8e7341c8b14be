"""Finds work that nobody is doing, and clears away what is over. Every worker does so between problems."""

import logging
import time

from db import Database, jobs, workers
from tuner.campaigns.heartbeat import Heartbeat, Periods
from tuner.campaigns.queues import Queues, delete_jobs, ended_jobs

JOBS_KEPT_S = 3600
WORKERS_KEPT_S = 24 * 3600
_PRUNE_EVERY_S = 600
_PRUNED_AT_ONCE = 5000
_log = logging.getLogger(__name__)


class Recovery:
    """One worker's share. Several may do the same at once, which does no harm."""

    def __init__(self, db: Database, worker: str, queues: Queues, heartbeat: Heartbeat, periods: Periods):
        self._db, self._worker, self._queues, self._heartbeat = db, worker, queues, heartbeat
        self._lost_after_s = periods.lost_after_s
        self._swept_at = self._pruned_at = float("-inf")

    def run(self, *, idle: bool) -> None:
        """Do what is due. A sweep lists every waiting job, so a busy worker makes few."""
        for worker in self._queues.take_over(self._gone_among):
            _log.info("queued again the job of %s, which is gone", worker)
        now = time.monotonic()
        if now - self._swept_at > self._lost_after_s * (0.25 if idle else 3):
            self._sweep()
            self._swept_at = now
        if now - self._pruned_at > _PRUNE_EVERY_S:
            self._prune()
            self._pruned_at = now

    def _gone_among(self, holders: set[str]) -> set[str]:
        with self._db.read() as connection:
            alive = {self._worker, *workers.alive_ids(connection)}
        # Asked last, because listing the holders may have waited out a whole outage.
        return holders - alive if self._heartbeat.steady else set()

    def _sweep(self) -> None:
        """Release the open problems whose jobs have ended or vanished, for `dispatch` to send again."""
        # Read first, or a job that is sent between the two reads would look lost.
        with self._db.read() as connection:
            wanted = jobs.wanted(connection)
        for job in sorted(wanted - self._queues.live_jobs()):
            with self._db.write() as connection:
                count = jobs.release(connection, job)
            if count:
                _log.info("job %s ended with %d of its problems open, which are sent again", job, count)

    def _prune(self) -> None:
        with self._db.write() as connection:
            workers.remove_gone(connection, WORKERS_KEPT_S)
            now = workers.now(connection)
        delete_jobs(self._db, ended_jobs(self._db, now - JOBS_KEPT_S, _PRUNED_AT_ONCE))

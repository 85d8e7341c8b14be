"""A worker serves one device, and one problem at a time, until it is told to leave."""

import logging
import os
import queue
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NoReturn

from sqlalchemy import event
from sqlalchemy.exc import DBAPIError

from db import Database, DatabaseError, jobs, workers
from db.campaigns import OPEN
from db.workers import Member
from search_spaces import SOCS, Soc
from tuner.campaigns.attempt import HOST_FAULTS, Attempt, is_outage
from tuner.campaigns.dispatch import dispatch
from tuner.campaigns.heartbeat import Heartbeat, Periods
from tuner.campaigns.queues import Queues, migrate, turns
from tuner.campaigns.runners import Runners
from tuner.runners import Runner

_log = logging.getLogger(__name__)


def serve(
    db: Database,
    runner: Runner,
    soc: Soc | None,
    periods: Periods,
    *,
    device: int | None = None,
    on_ready: Callable[[Member], None] = lambda _: None,
) -> NoReturn:
    """Works until SIGTERM or SIGINT, then closes the runner and ends the process. No `soc` serves any."""
    leaving = _leave_on_signal()
    host = socket.gethostname()
    name = f"{host}-{os.getpid()}-{secrets.token_hex(2)}"
    me = Member(name, host, runner.name, soc.name if soc else None, device, runner.toolchain)
    migrate(db)
    _limit_idle_transactions(db, periods.lost_after_s)
    with closing(Queues(db, me.id, me.runner, periods.lost_after_s)) as queues:
        with Heartbeat(db, me, periods) as heartbeat:
            queues.listen([me.soc] if me.soc else SOCS)
            on_ready(me)
            code = _Worker(db, me, Runners(db, runner), queues, heartbeat, periods.heartbeat_s, leaving).run()
        runner.close()
        db.close()
        _log.info("stopped")
        # A job that was handed over stays open for a survivor. A normal exit would wait for its thread,
        # and closing DBOS first could fail it between two steps.
        os._exit(code)


@dataclass
class _Worker:
    db: Database
    me: Member
    runners: Runners
    queues: Queues
    heartbeat: Heartbeat
    period_s: float
    leaving: threading.Event
    tend_at: float = 0.0

    def run(self) -> int:
        """Gives the exit code."""
        try:
            while not self.leaving.is_set():
                self._step()
        except (DatabaseError, *HOST_FAULTS) as error:
            _log.error("error: %s", error)
            return 2
        except Exception:
            _log.exception("an unexpected error")
            return 1
        return 0

    def _step(self) -> None:
        turn = None
        try:
            self._tend()
            turn = job, more = turns.get(timeout=min(self.period_s, 1))
            more.set_result(self._work(job))
        except queue.Empty:
            pass
        except (DatabaseError, DBAPIError) as error:
            if not is_outage(error):
                raise
            if turn is not None:
                _log.warning("%s; the problem in hand waits", error)
                turns.put(turn)
            self.leaving.wait(5 * self.period_s)

    def _tend(self) -> None:
        """Both chores judge who is alive, which takes a steady heartbeat of its own."""
        if time.monotonic() < self.tend_at or not self.heartbeat.steady:
            return
        for worker in self.queues.take_over(self._gone_among):
            _log.info("queued again the job of %s, which is gone", worker)
        if self.heartbeat.steady:
            dispatch(self.db, self.me, self.runners, self.queues)
        self.tend_at = time.monotonic() + self.period_s

    def _work(self, job: str) -> bool:
        """Tries the job's next problem, and says whether the job may have more."""
        with self.db.read() as connection:
            problems = jobs.of_job(connection, job)
        if not problems:
            # It was cancelled or moved to another pool, and so were others that would each cost a poll.
            self.queues.drop_all_but(self._wanted)
        problem = next((problem for problem in problems if problem.state in OPEN), None)
        if problem is None:
            return False
        Attempt(self.db, self.runners, self.me.id, problem, self.leaving).run()
        return True

    def _gone_among(self, holders: set[str]) -> set[str]:
        with self.db.read() as connection:
            alive = {self.me.id, *(member.id for member in workers.alive(connection))}
        # Asked last, because DBOS may have waited out a whole outage while it listed the holders.
        return holders - alive if self.heartbeat.steady else set()

    def _wanted(self) -> set[str]:
        with self.db.read() as connection:
            return jobs.wanted(connection)


def _leave_on_signal() -> threading.Event:
    """The first signal asks the worker to leave after the measurement in hand, and a second ends it."""
    leaving = threading.Event()
    signals = (signal.SIGTERM, signal.SIGINT)

    def announce() -> None:
        leaving.set()
        _log.info("leaving after the measurement in hand; another signal ends it at once")

    def leave(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        # The thread that the signal interrupted may hold the event's own lock.
        threading.Thread(target=announce).start()

    for number in signals:
        signal.signal(number, leave)
    return leaving


def _limit_idle_transactions(db: Database, limit_s: float) -> None:
    """A worker that is paused inside a transaction would hold its locks against the whole fleet."""
    if db.is_sqlite:
        return

    @event.listens_for(db.engine, "connect")
    def limit(connection: Any, _: object) -> None:
        connection.execute(f"SET idle_in_transaction_session_timeout = {round(limit_s * 1000)}")
        connection.commit()

    db.engine.dispose()

"""A worker serves one device, and one problem at a time, until it is told to leave."""

import logging
import os
import queue
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NoReturn

from sqlalchemy import event

from db import Database, DatabaseError, jobs
from db.campaigns import OPEN
from db.workers import Member
from search_spaces import SOCS, Soc
from tuner.campaigns.attempt import HOST_FAULTS, Attempt, is_outage
from tuner.campaigns.dispatch import dispatch
from tuner.campaigns.heartbeat import Heartbeat, Periods
from tuner.campaigns.queues import Queues, queue_name, turns
from tuner.campaigns.recovery import Recovery
from tuner.campaigns.runners import Runners
from tuner.runners import Runner

CONNECTIONS = 3
"""To PostgreSQL. The search, the heartbeat and DBOS share them."""
_log = logging.getLogger(__name__)


def serve(
    db: Database,
    runner: Runner,
    soc: Soc | None,
    periods: Periods,
    *,
    device: int | None = None,
    on_ready: Callable[[Member], None] = lambda _: None,
    command_runners: Mapping[str, Runner] | None = None,
) -> NoReturn:
    """Work until SIGTERM or SIGINT, then close the runners and end the process.

    No `soc` serves any. `command_runners` measure users' kernels, by the kernels' names.
    """
    leaving = _leave_on_signal()
    host, by_kernel = socket.gethostname(), dict(command_runners or {})
    name = f"{host}-{os.getpid()}-{secrets.token_hex(2)}"
    chip = soc.name if soc else None
    me = Member(name, host, runner.name, chip, device, runner.toolchain, tuple(by_kernel))
    _limit_connections(db, periods.lost_after_s)
    with closing(Queues(db, me.id)) as queues:
        with Heartbeat(db, me, periods) as heartbeat:
            chips = [chip] if chip else SOCS
            queues.listen(queue_name(each, pool) for each in chips for pool in me.pools)
            on_ready(me)
            runners = Runners(db, runner, by_kernel)
            recovery = Recovery(db, me.id, queues, heartbeat, periods)
            code = _Worker(db, me, runners, queues, recovery, heartbeat, periods.heartbeat_s, leaving).run()
        for each in (runner, *by_kernel.values()):
            each.close()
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
    recovery: Recovery
    heartbeat: Heartbeat
    period_s: float
    leaving: threading.Event
    tend_at: float = 0.0
    idle: bool = True

    def run(self) -> int:
        """Work until told to leave, and give the exit code."""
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
            self.idle = False
            more.set_result(self._work(job))
        except queue.Empty:
            self.idle = True
        except DatabaseError as error:
            if not is_outage(error):
                raise
            if turn is not None:
                _log.warning("%s; the problem in hand waits", error)
                turns.put(turn)
            self.leaving.wait(5 * self.period_s)

    def _tend(self) -> None:
        """Recover and send jobs. Both depend on who is alive, which takes a steady heartbeat to judge."""
        if time.monotonic() < self.tend_at or not self.heartbeat.steady:
            return
        self.recovery.run(idle=self.idle)
        if self.heartbeat.steady:
            dispatch(self.db, self.me, self.runners, self.queues)
        self.tend_at = time.monotonic() + self.period_s

    def _work(self, job: str) -> bool:
        """Try the job's next problem, and say whether the job may have more."""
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

    def _wanted(self) -> set[str]:
        with self.db.read() as connection:
            return jobs.wanted(connection)


def _leave_on_signal() -> threading.Event:
    """Let a first signal end the worker after the measurement in hand, and a second at once."""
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


def _limit_connections(db: Database, idle_s: float) -> None:
    """Hold few connections, and let the server end one that is paused with the fleet's locks in hand."""
    if db.is_sqlite:
        return
    db.limit_connections(CONNECTIONS)

    @event.listens_for(db.engine, "connect")
    def limit(connection: Any, _: object) -> None:
        connection.execute(f"SET idle_in_transaction_session_timeout = {round(idle_s * 1000)}")
        connection.commit()

"""Workers in processes of their own, with a stand-in device that files in a folder steer."""

import json
import logging
import multiprocessing
import os
import signal
import sys
import time
import zlib
from collections import Counter
from contextlib import suppress

from threadpoolctl import threadpool_limits

from db import Database, DatabaseError, Measurement, changes
from search_spaces import get_soc
from tuner.campaigns.heartbeat import Periods
from tuner.runners import Runner
from tuner.runners.npu.device import DeviceError

SOC = get_soc("Ascend910B3")
LOST_AFTER_S = 3.0
HELD_AT = 3
"""A held problem stops at this measurement of its own, so the earlier ones are committed."""
_PROCESSES = multiprocessing.get_context("forkserver")
_IMPORTED_ONCE = [
    __name__,
    "psycopg",
    "pytest",
    "tuner.campaigns.worker",
    "tuner.search.run",
    "tests.support.warm_model",
]
"""A worker's imports take seconds, so each is forked from a process that has made them."""


class StandInDevice(Runner):
    """Waits as a device does. A file named for an order and a problem's M changes what it does there:

    `hold-M` waits while the file is there, `poison-M` kills the worker, `raise-M` raises an error,
    `refuse-M` leaves the problem to the model, `break-M` breaks one worker's device and `overload-M`
    every worker's, and `freeze-M` pauses one worker while it locks the answers.
    """

    name = "npu"
    toolchain = "stand-in"

    def __init__(self, db, folder, wait_s):
        self.db, self.folder, self.wait_s, self.counts = db, folder, wait_s, Counter()

    def ordered(self, order, target):
        return (self.folder / f"{order}-{target.problem.m}").exists()

    def refusal(self, target):
        return "the stand-in was told to refuse it" if self.ordered("refuse", target) else None

    def measure(self, target, tilings, best_us=None):
        m = target.problem.m
        for tiling in tilings:
            self.counts[m] += 1
            if self.ordered("poison", target):
                os.kill(os.getpid(), signal.SIGKILL)
            if self.ordered("break", target):
                (self.folder / f"break-{m}").rename(self.folder / f"held-{m}-{os.getpid()}")
                raise DeviceError("the stand-in has left the bus")
            if self.ordered("overload", target):
                raise DeviceError("the stand-in cannot hold the operands")
            if self.ordered("freeze", target):
                (self.folder / f"freeze-{m}").rename(self.folder / f"held-{m}-{os.getpid()}")
                with self.db.write() as connection:
                    changes.lock(connection)
                    os.kill(os.getpid(), signal.SIGSTOP)
            if self.ordered("raise", target):
                raise RuntimeError("the stand-in\nwas told to fail")
            if self.counts[m] >= HELD_AT and self.ordered("hold", target):
                (self.folder / f"held-{m}-{os.getpid()}").touch()
                while self.ordered("hold", target):
                    time.sleep(0.02)
            time.sleep(self.wait_s)
            with (self.folder / "journal").open("a") as journal:
                journal.write(json.dumps({"pid": os.getpid(), "m": m, "tiling": tiling}) + "\n")
            time_us = 100 + zlib.crc32(json.dumps(tiling, sort_keys=True).encode()) % 1000 / 100
            yield Measurement(target.soc, target.kernel, target.problem, tiling, target.l2, time_us)


class Fleet:
    def __init__(self, folder, url, *, wait_s=0.0, heartbeat_s=0.2, lost_after_s=LOST_AFTER_S):
        self.folder, self.url, self.processes = folder, url, []
        self.wait_s, self.periods = wait_s, Periods(heartbeat_s, lost_after_s)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.join()

    def add(self, count=1):
        _PROCESSES.set_forkserver_preload(_IMPORTED_ONCE)
        for _ in range(count):
            process = _PROCESSES.Process(
                target=_work, args=(self.folder, self.url, self.wait_s, self.periods)
            )
            process.start()
            self.processes.append(process)

    def running(self):
        return [process for process in self.processes if process.is_alive()]

    def order(self, order, m):
        (self.folder / f"{order}-{m}").touch()

    def lift(self, order, m):
        (self.folder / f"{order}-{m}").unlink()

    def held(self, m):
        """The processes that have reached the hold on that problem."""
        return [process for process in self.processes if (self.folder / f"held-{m}-{process.pid}").exists()]

    def journal(self):
        """Every result that a device gave, stored or not."""
        with suppress(FileNotFoundError):
            return [json.loads(line) for line in (self.folder / "journal").read_text().splitlines()]
        return []

    def log(self):
        return (self.folder / "workers.log").read_text()


def exit_code(process):
    process.join()
    return process.exitcode


def _work(folder, url, wait_s, periods):
    from tuner.campaigns.worker import serve

    with (folder / "workers.log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    logging.basicConfig(format="%(process)d %(asctime)s %(message)s")
    logging.getLogger("tuner").setLevel(logging.INFO)
    threadpool_limits(1)
    try:
        db = Database(url)
        serve(db, StandInDevice(db, folder, wait_s), SOC, periods)
    except DatabaseError as error:  # As the command ends when it starts in an outage.
        sys.exit(f"error: {error}")

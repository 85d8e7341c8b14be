"""Campaigns under a run of random faults, and on a server with PostgreSQL's default limits."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest

from db import Database, DatabaseError, answers, measurements
from db.campaigns import in_state
from search_spaces import Problem
from tests.support.fleet import LOST_AFTER_S, SOC, Fleet
from tests.support.postgres import Postgres, server_folder
from tests.support.processes import wait_for
from tuner import campaigns
from tuner.campaigns import queues
from tuner.campaigns.attempt import MAX_ATTEMPTS
from tuner.campaigns.worker import CONNECTIONS
from tuner.workloads import Entry, Workload

pytestmark = pytest.mark.slow
SEED = int(os.environ.get("SOAK_SEED", "1"))
BUDGET = 3


@pytest.fixture(scope="module")
def server():
    if not server_folder():
        pytest.skip("PostgreSQL's server is not installed")
    server = Postgres(max_connections=None)
    yield server
    server.remove()


def start(db, sizes):
    workload = Workload(tuple(Entry(Problem(m, 32, 32)) for m in sizes))
    options = campaigns.CampaignOptions("npu", BUDGET)
    return campaigns.start(db, workload, SOC, "catlass.basic", options=options)


def assert_done_once(db, fleet, sizes, *, twins):
    """`twins` is how many results a paused worker may have had in hand when its problem went to another."""
    with db.read() as connection:
        rows = list(measurements.of_soc(connection, SOC))
        best = {a.target.problem.m: a.time_us for a in answers.of_soc(connection, SOC, source="measured")}
    assert best == {m: min(row.time_us for row in rows if row.problem.m == m) for m in sizes}
    assert min(Counter(row.problem.m for row in rows).values()) == BUDGET
    assert len({(row.problem.m, str(row.tiling)) for row in rows}) == len(rows) <= BUDGET * len(sizes) + twins
    ended = Counter(line.split(": ")[1] for line in fleet.log().splitlines() if " NN done" in line)
    assert set(ended.values()) == {1}
    assert "Traceback" not in fleet.log()


class Faults:
    def __init__(self, server, db, fleet, rng):
        self.server, self.db, self.fleet, self.rng = server, db, fleet, rng

    def victim(self):
        """Spare a problem with one try left: after that it counts as the cause, by design."""
        with self.db.read() as connection:
            spared = [r.worker for r in in_state(connection, "running") if r.attempts >= MAX_ATTEMPTS - 1]
        return self.rng.choice([p for p in self.fleet.running() if f"-{p.pid}-" not in str(spared)])

    def kill(self):
        victim = self.victim()
        victim.kill()
        victim.join()

    def pause(self):
        victim = self.victim()
        os.kill(victim.pid, signal.SIGSTOP)
        time.sleep(self.rng.uniform(0.5, 1.5) * LOST_AFTER_S)
        os.kill(victim.pid, signal.SIGCONT)

    def read_only(self):
        with self.server.setting("default_transaction_read_only", "on"):
            time.sleep(self.rng.uniform(0.3, 1))

    def time_out(self):
        with self.server.setting("statement_timeout", "1ms"):
            time.sleep(self.rng.uniform(0.3, 1))

    def freeze(self):
        with self.server.frozen():
            time.sleep(self.rng.uniform(0.3, 1))

    def restart(self):
        self.server.stop()
        self.server.start()


def test_every_problem_is_done_once_whatever_befalls_the_fleet(server, tmp_path):
    url, rng, sizes = server.new_database(), random.Random(SEED), []
    with Database(url) as db, Fleet(tmp_path, url, wait_s=0.05) as fleet:
        faults = Faults(server, db, fleet, rng)
        plan = [
            faults.kill,
            faults.pause,
            faults.read_only,
            faults.time_out,
            faults.freeze,
            faults.restart,
        ] * 2
        rng.shuffle(plan)

        def totals():
            """Start workers in place of those that went, as a supervisor does, and count the problems."""
            fleet.add(4 - len(fleet.running()))
            with suppress(DatabaseError):
                found = campaigns.list_campaigns(db)
                return sum(c.done for c in found), sum(c.failed for c in found)
            return 0, 0

        for fault in plan:
            # Each fault meets a fleet that is at work, however fast the machine is.
            done = totals()[0]
            if len(sizes) - done < 12:
                more = range(100 + len(sizes), 116 + len(sizes))
                start(db, more)
                sizes += more
            wait_for(lambda done=done: totals()[0] > done)
            time.sleep(rng.uniform(0, 0.3))
            fault()
        wait_for(lambda: sum(totals()) == len(sizes))
        assert totals() == (len(sizes), 0)
        assert_done_once(db, fleet, sizes, twins=4)


def test_24_workers_fit_a_server_with_its_defaults(server, tmp_path):
    assert server.execute("SHOW max_connections") == [("100",)]
    url, sizes, most = server.new_database(), range(100, 124), 0
    with Database(url) as db, Fleet(tmp_path, url, heartbeat_s=1, lost_after_s=60) as fleet:
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker'"

        def watching(condition):
            nonlocal most
            most = max(most, server.execute(sessions)[0][0])
            time.sleep(0.2)
            return condition

        queues.migrate(db)
        fleet.url += "?application_name=worker"
        fleet.add(24)
        for m in sizes:
            fleet.order("hold", m)
        campaign = start(db, sizes)
        wait_for(lambda: watching(all(map(fleet.held, sizes))))
        assert [worker.state for worker in campaigns.workers(db)] == ["busy"] * 24
        for m in sizes:
            fleet.lift("hold", m)
        wait_for(lambda: watching(campaigns.status(db, campaign).state == "finished"))
        assert 24 <= most <= 24 * CONNECTIONS == 72
        assert_done_once(db, fleet, sizes, twins=0)
    assert "too many clients" not in (server.folder / "log").read_text()

"""Three workers on PostgreSQL, and what can befall them overnight."""

import os
import signal
import time
from collections import Counter

import pytest
from dbos import DBOSClient

from db import Database, answers, measurements
from db.campaigns import in_state
from db.usage import Usage
from db.workers import Member, alive_ids, beat, heard_since
from search_spaces import Problem
from tests.support.fleet import HELD_AT, LOST_AFTER_S, SOC, Fleet, exit_code
from tests.support.postgres import PASSWORD, Postgres, server_folder
from tests.support.processes import wait_for
from tuner import campaigns
from tuner.campaigns import CampaignOptions
from tuner.campaigns.attempt import MAX_ATTEMPTS
from tuner.campaigns.dispatch import BATCH
from tuner.campaigns.queues import ended_jobs
from tuner.workloads import Entry, Workload

pytestmark = pytest.mark.slow

BUDGET = 6


@pytest.fixture(scope="module")
def server():
    """Its own, since it is restarted."""
    if not server_folder():
        pytest.skip("PostgreSQL's server is not installed")
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="module")
def lab(server, tmp_path_factory):
    url = server.new_database()
    with Database(url) as db, Fleet(tmp_path_factory.mktemp("fleet"), url) as fleet:
        yield db, fleet
        assert PASSWORD not in fleet.log() and "Traceback" not in fleet.log()


@pytest.fixture
def db(lab):
    return lab[0]


@pytest.fixture
def fleet(lab):
    """The tests share the workers that survive."""
    db, fleet = lab
    fleet.add(3 - len(fleet.running()))
    wait_for(lambda: all(state_of(db, process) == "idle" for process in fleet.running()))
    return fleet


def state_of(db, process):
    return next((w.state for w in campaigns.workers(db) if f"-{process.pid}-" in w.id), None)


def start(db, sizes, **options):
    """The first size has the most at stake."""
    entries = [Entry(Problem(m, 32, 32), Usage(1000 - rank, 1.0)) for rank, m in enumerate(sizes)]
    settings = CampaignOptions(runner="npu", budget=BUDGET, **options)
    return campaigns.start(db, Workload(tuple(entries)), SOC, "catlass.basic", options=settings)


def finish(db, campaign):
    wait_for(lambda: campaigns.status(db, campaign).state == "finished")
    return campaigns.status(db, campaign)


def stored(db, m):
    with db.read() as connection:
        return list(measurements.of_soc(connection, SOC, problem=f"{m}x32x32"))


def assert_whole(db, fleet, sizes, *, unstored=0, twins=0):
    """Each problem has just its budget of distinct results and their best as its answer.

    The devices gave no more than that, but for `unstored` results that a fault caught on their way.
    `twins` is how many results a worker had in hand when its problem went to another.
    """
    with db.read() as connection:
        best = {a.target.problem.m: a for a in answers.of_soc(connection, SOC, source="measured")}
    for m in sizes:
        rows = stored(db, m)
        assert len({str(sorted(row.tiling.items())) for row in rows}) == len(rows)
        assert BUDGET <= len(rows) <= BUDGET + twins
        assert best[m].time_us == min(row.time_us for row in rows)
    given = sum(entry["m"] in sizes for entry in fleet.journal())
    assert 0 <= given - BUDGET * len(sizes) <= unstored + twins


def test_a_killed_workers_problem_is_resumed_by_a_survivor(db, fleet):
    sizes = range(1000, 1005)
    fleet.order("hold", 1000)
    campaign = start(db, sizes)
    [victim] = wait_for(lambda: fleet.held(1000))
    assert len(stored(db, 1000)) == HELD_AT - 1
    victim.kill()
    victim.join()
    fleet.lift("hold", 1000)

    status = finish(db, campaign)
    assert (status.done, status.measured, status.failed, status.trials) == (5, 5, 0, 5 * BUDGET)
    assert_whole(db, fleet, sizes)
    assert state_of(db, victim) == "lost"


def test_a_paused_worker_loses_its_problem_and_doubles_nothing_when_it_wakes(db, fleet):
    sizes = range(1100, 1104)
    fleet.order("hold", 1100)
    campaign = start(db, sizes)
    [sleeper] = wait_for(lambda: fleet.held(1100))
    os.kill(sleeper.pid, signal.SIGSTOP)
    try:
        wait_for(lambda: len(fleet.held(1100)) == 2)
        assert state_of(db, sleeper) == "lost"
    finally:
        os.kill(sleeper.pid, signal.SIGCONT)
    fleet.lift("hold", 1100)  # Both now go on with the same problem at once.

    status = finish(db, campaign)
    wait_for(lambda: Counter(e["pid"] for e in fleet.journal() if e["m"] == 1100)[sleeper.pid] == HELD_AT)
    assert (status.done, status.failed) == (4, 0)

    # It is a member again: three problems can be in hand at once only with its help.
    later = range(1110, 1113)
    for m in later:
        fleet.order("hold", m)
    second = start(db, later)
    wait_for(lambda: all(map(fleet.held, later)))
    for m in later:
        fleet.lift("hold", m)
    assert finish(db, second).done == 3
    assert_whole(db, fleet, [*sizes, *later], twins=1)


def test_a_worker_paused_inside_a_transaction_does_not_hold_up_the_others(db, fleet):
    fleet.order("freeze", 1150)
    campaign = start(db, [1150])
    [sleeper] = wait_for(lambda: fleet.held(1150))
    try:
        assert finish(db, campaign).done == 1
    finally:
        os.kill(sleeper.pid, signal.SIGCONT)
    wait_for(lambda: state_of(db, sleeper) == "idle")
    assert_whole(db, fleet, [1150])


def test_a_campaign_outlives_a_database_restart(server, db, fleet):
    sizes = range(1200, 1206)
    for m in sizes[:2]:
        fleet.order("hold", m)
    campaign = start(db, sizes)
    wait_for(lambda: all(map(fleet.held, sizes[:2])))
    takeovers = fleet.log().count("which is gone")
    server.stop()
    try:
        # One result arrives while the database is away, and one after it is back.
        fleet.lift("hold", 1200)
        wait_for(lambda: sum(entry["m"] == 1200 for entry in fleet.journal()) >= HELD_AT)
        wait_for(lambda: fleet.log().count("trying again until it answers") >= 3)
        time.sleep(LOST_AFTER_S)  # The outage has to outlast every heartbeat.
    finally:
        server.start()
    fleet.lift("hold", 1201)

    status = finish(db, campaign)
    assert (status.done, status.failed, len(fleet.running())) == (6, 0, 3)
    assert fleet.log().count("which is gone") == takeovers
    assert_whole(db, fleet, sizes, unstored=2)


def test_cancel_stops_the_measuring_and_resume_repeats_none_of_it(db, fleet):
    sizes = range(1300, 1308)
    for m in sizes[:3]:
        fleet.order("hold", m)
    campaign = start(db, sizes)
    wait_for(lambda: all(map(fleet.held, sizes[:3])))
    assert campaigns.status(db, campaign).state == "running"
    assert campaigns.cancel(db, campaign).state == "cancelled"
    for m in sizes[:3]:
        fleet.lift("hold", m)

    # A campaign that was started later is through only when the cancelled jobs are out of its way.
    finish(db, start(db, [1320]))
    wait_for(lambda: all(len(stored(db, m)) >= HELD_AT for m in sizes[:3]))
    assert [len(stored(db, m)) for m in sizes] == [HELD_AT] * 3 + [0] * 5

    campaigns.resume(db, campaign)
    assert finish(db, campaign).done == 8
    assert_whole(db, fleet, sizes)


@pytest.mark.parametrize("status", ["ERROR", "PENDING"])
def test_a_job_that_nobody_runs_is_sent_again(db, fleet, status):
    """DBOS leaves a job in these states when a statement of its own times out, or is refused."""
    sizes = range(1340, 1344) if status == "ERROR" else range(1350, 1354)
    for m in sizes[:3]:
        fleet.order("hold", m)
    campaign = start(db, sizes)
    wait_for(lambda: all(map(fleet.held, sizes[:3])))
    with db.write() as connection:
        [waiting], holder = in_state(connection, "queued", campaign=campaign), alive_ids(connection)[0]
        stuck = "UPDATE dbos.workflow_status SET status = %s, executor_id = %s WHERE workflow_uuid = %s"
        assert connection.exec_driver_sql(stuck, (status, holder, waiting.job)).rowcount == 1
    for m in sizes[:3]:
        fleet.lift("hold", m)
    assert finish(db, campaign).done == 4
    assert f"job {waiting.job} ended with 1 of its problems open" in fleet.log()
    assert_whole(db, fleet, sizes)


def test_a_job_that_is_cancelled_as_it_runs_prints_no_traceback(db, fleet):
    """A worker drops a cancelled campaign's waiting jobs, and another may just have started one."""
    fleet.order("hold", 1360)
    campaign = start(db, [1360])
    wait_for(lambda: fleet.held(1360))
    with db.read() as connection:
        [running] = in_state(connection, "running", campaign=campaign)
    campaigns.cancel(db, campaign)
    client = DBOSClient(system_database_url=fleet.url)
    client.cancel_workflow(running.job)
    client.destroy()
    fleet.lift("hold", 1360)
    campaigns.resume(db, campaign)
    assert finish(db, campaign).done == 1
    assert "Traceback" not in fleet.log() and "ERROR" not in fleet.log()


def test_the_wall_time_ends_the_measuring_and_every_problem_still_gets_an_answer(db, fleet):
    sizes = range(1400, 1403)
    campaign = start(db, sizes, wall_time_s=1e-6)
    status = finish(db, campaign)
    assert (status.done, status.out_of_time, status.measured, status.trials) == (3, 3, 0, 0)
    assert {item.reason.split(";")[0] for item in campaigns.unmeasured(db, campaign)} == {
        "the wall time ran out"
    }
    with db.read() as connection:
        assert set(sizes) <= {a.target.problem.m for a in answers.of_soc(connection, SOC, source="model")}


def test_an_error_fails_one_problem_and_resume_tries_it_again(db, fleet):
    sizes = range(1500, 1503)
    fleet.order("raise", 1501)
    campaign = start(db, sizes)
    status = finish(db, campaign)
    reason = "RuntimeError: the stand-in was told to fail"
    assert (status.done, status.failures) == (2, (campaigns.Untuned("1501x32x32 fp16 NN", reason),))

    fleet.lift("raise", 1501)
    campaigns.resume(db, campaign)
    assert (finish(db, campaign).done, len(fleet.running())) == (3, 3)
    assert_whole(db, fleet, sizes)


def test_problems_that_need_only_the_model_travel_in_batches(db, fleet):
    refused = range(1, BATCH + 3)
    for m in refused:
        fleet.order("refuse", m)
    campaign = start(db, [1550, *refused])
    status = finish(db, campaign)
    assert (status.done, status.measured) == (BATCH + 3, 1)
    assert all("told to refuse" in item.reason for item in campaigns.unmeasured(db, campaign))
    with db.read() as connection:
        sizes = Counter(row.job for row in in_state(connection, "done", campaign=campaign))
    assert list(sizes.values()) == [1, BATCH, 2]


def test_a_worker_whose_device_breaks_leaves_and_fails_nothing(db, fleet):
    fleet.order("break", 1580)
    campaign = start(db, [1580])
    [broken] = wait_for(lambda: fleet.held(1580))
    assert exit_code(broken) == 2
    assert "error: the stand-in has left the bus" in fleet.log()
    assert finish(db, campaign).done == 1
    assert_whole(db, fleet, [1580])


def test_a_problem_that_breaks_every_device_fails_with_the_cause(db, fleet):
    fleet.order("overload", 1590)
    workers = fleet.running()
    [failure] = finish(db, start(db, [1590])).failures
    assert failure.reason.endswith("the stand-in cannot hold the operands")
    assert list(map(exit_code, workers)) == [2] * MAX_ATTEMPTS


def test_sigterm_hands_the_problem_on_and_loses_no_result(db, fleet):
    fleet.order("hold", 1600)
    campaign = start(db, [1600])
    [leaver] = wait_for(lambda: fleet.held(1600))
    leaver.terminate()
    wait_for(lambda: "leaving after the measurement in hand" in fleet.log())
    fleet.lift("hold", 1600)

    assert exit_code(leaver) == 0
    assert state_of(db, leaver) == "stopped"
    assert finish(db, campaign).done == 1
    assert_whole(db, fleet, [1600])
    assert sum(entry["pid"] == leaver.pid and entry["m"] == 1600 for entry in fleet.journal()) == HELD_AT


def test_jobs_are_json_and_never_pickled(db, fleet):
    finish(db, start(db, [1650]))
    with db.read() as connection:
        forms = connection.exec_driver_sql("SELECT DISTINCT serialization FROM dbos.workflow_status")
        assert list(forms.scalars()) == ["portable_json"]
        results = connection.exec_driver_sql("SELECT output FROM dbos.operation_outputs")
        assert set(results.scalars()) <= {"true", "false"}


def test_pruning_removes_ended_jobs_and_dead_workers_and_no_result(db, fleet, cli):
    campaign = finish(db, start(db, [1660]))
    with db.write() as connection:
        beat(connection, Member("gone", "host", "npu", None, None, ""), 0)
    ended = wait_for(lambda: ended_jobs(db, time.time()))
    [removed] = cli.json("db", "prune", "--yes", "--db", fleet.url)
    assert removed["jobs"] >= len(ended) and removed["workers"] >= 1
    assert not set(ended) & set(ended_jobs(db, time.time()))
    assert [worker.state for worker in campaigns.workers(db)] == ["idle"] * 3
    assert campaigns.status(db, campaign.id) == campaign


def test_a_worker_prunes_what_is_long_over(db, fleet):
    finish(db, start(db, [1670]))
    old = wait_for(lambda: ended_jobs(db, time.time()))[0]
    with db.write() as connection:
        beat(connection, Member("long-gone", "host", "npu", None, None, ""), 0)
        connection.exec_driver_sql("UPDATE workers SET heartbeat_at = 1 WHERE id = 'long-gone'")
        aged = "UPDATE dbos.workflow_status SET completed_at = 1 WHERE workflow_uuid = %s"
        connection.exec_driver_sql(aged, (old,))
    leaver = fleet.running()[0]
    leaver.terminate()
    leaver.join()
    fleet.add()
    wait_for(lambda: old not in ended_jobs(db, time.time()))
    with db.read() as connection:
        assert "long-gone" not in [row.id for row in heard_since(connection, 0)]
    assert state_of(db, leaver) == "stopped"


def test_a_problem_that_kills_every_worker_fails_alone(db, fleet):
    sizes = range(1700, 1706)
    fleet.order("poison", 1701)
    first_three = fleet.running()
    campaign = start(db, sizes)
    wait_for(lambda: not fleet.running())
    assert [process.exitcode for process in first_three] == [-signal.SIGKILL] * MAX_ATTEMPTS
    fleet.add()

    status = finish(db, campaign)
    assert (status.done, status.failed, len(fleet.running())) == (5, 1, 1)
    assert status.failures[0].problem.startswith("1701x") and "workers died" in status.failures[0].reason
    assert_whole(db, fleet, [m for m in sizes if m != 1701])

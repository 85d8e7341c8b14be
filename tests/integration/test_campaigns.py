"""What starting, watching and steering do to the database, with no worker process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from db import campaigns as rows
from db import demand, jobs, workers
from db.demand import Demand
from db.usage import Usage
from db.workers import Member
from search_spaces import FieldError, InputError, Problem, get_soc
from tests.support.processes import environment
from tests.support.scripted_device import store_usage
from tilewright.cli import build_app
from tuner import campaigns
from tuner.campaigns import MAX_PROBLEMS, CampaignOptions, UnknownCampaign
from tuner.campaigns.pools import hosts_of
from tuner.campaigns.progress import time_left_s
from tuner.workloads import Entry, Workload

SOC = get_soc("910b3")


def workload(*sizes):
    return Workload(tuple(Entry(Problem(m, 256, 256)) for m in sizes))


def member(runner, soc=SOC.name):
    return Member(f"{runner}-{soc}", "host", runner, soc, None, "")


def queued(db, campaign):
    with db.read() as connection:
        return rows.in_state(connection, "queued", campaign=campaign)


def take(db, campaign, position, worker="w"):
    with db.write() as connection:
        jobs.assign(connection, campaign, [position], f"job-{position}")
        [row] = jobs.of_job(connection, f"job-{position}")
        return row, jobs.take(connection, row, worker)


def end(db, campaign, position, state, **result):
    row, _ = take(db, campaign, position)
    with db.write() as connection:
        assert jobs.end(connection, row, "w", state=state, **result)


def test_the_most_time_at_stake_goes_first(any_db):
    entries = (
        Entry(Problem(64, 64, 64)),
        Entry(Problem(4096, 4096, 4096)),
        Entry(Problem(1024, 1024, 1024), Usage(calls=1000)),
        Entry(Problem(32, 32, 32), Usage(calls=2, observed_us=1e6)),
    )
    campaign = campaigns.start(any_db, Workload(entries), SOC)
    assert [Problem.from_key(row.problem).m for row in queued(any_db, campaign)] == [32, 1024, 4096, 64]


def test_status_follows_the_problems_and_resume_takes_up_all_that_is_not_done(any_db):
    campaign = campaigns.start(any_db, workload(4, 3, 2, 1), SOC)
    end(any_db, campaign, 1, "done", measured=True, trials=5)
    end(any_db, campaign, 2, "failed", reason="<b>why</b>")
    end(any_db, campaign, 3, "late", trials=2)

    status = campaigns.cancel(any_db, campaign)
    assert (status.state, status.done, status.failed, status.total) == ("cancelled", 2, 1, 4)
    assert (status.measured, status.out_of_time, status.trials) == (1, 1, 7)
    assert status.failures == (campaigns.Untuned("3x256x256 fp16 NN", "<b>why</b>"),)

    status = campaigns.resume(any_db, campaign)
    assert (status.state, status.done, status.failed) == ("queued", 1, 0)
    assert [row.position for row in queued(any_db, campaign)] == [2, 3, 4]


def test_a_finished_campaign_stays_finished(db):
    campaign = campaigns.start(db, workload(1), SOC)
    end(db, campaign, 1, "done")
    assert campaigns.cancel(db, campaign).state == campaigns.resume(db, campaign).state == "finished"


def test_only_the_last_taker_can_end_a_problem_and_a_clean_stop_costs_no_attempt(any_db):
    campaign = campaigns.start(any_db, workload(1), SOC)
    assert [take(any_db, campaign, 1, worker)[1] for worker in ("a", "a", "b")] == [1, 1, 2]
    with any_db.write() as connection:
        [row] = jobs.of_job(connection, "job-1")
        assert not jobs.end(connection, row, "a", state="done")
        jobs.hand_back(connection, row, "b")
        assert jobs.take(connection, row, "c") == 2
    campaigns.cancel(any_db, campaign)
    with any_db.write() as connection:
        assert not jobs.holds(connection, row, "c")
        assert jobs.take(connection, row, "c") is None


@pytest.mark.parametrize(
    ("asked", "settled", "alive", "serving"),
    [
        (None, {}, "model replay npu", "npu"),
        (None, {}, "model replay", "replay"),
        (None, {}, "model", "model"),
        (None, {"runner": "npu", "pool": "npu"}, "model", None),
        ("npu", {}, "model replay", None),
        ("replay", {}, "model npu", None),
        ("replay", {"recording_name": "t.csv"}, "model npu", "model"),
        ("model", {}, "model npu", "model"),
        ("model", {}, "npu", "npu"),
        ("model", {"runner": "model", "pool": "npu"}, "model npu", "npu"),
        ("model", {"runner": "model", "pool": "npu"}, "model", "model"),
    ],
)
def test_which_workers_serve_a_campaign(db, asked, settled, alive, serving):
    campaign = campaigns.start(db, workload(1), SOC.limited(8), options=CampaignOptions(asked))
    with db.write() as connection:
        rows.change(connection, campaign, name="", **settled)
        row = rows.get(connection, campaign)
    members = [*map(member, alive.split()), member("npu", "Ascend910B4")]
    assert hosts_of(row, members) == ([member(serving)] if serving else [])


def test_a_worker_is_alive_until_it_stops_or_falls_silent(any_db):
    campaign = campaigns.start(any_db, workload(1), SOC)
    idle = member("npu", None)
    busy, lost, stopped = (replace(idle, id=name) for name in ("busy", "lost", "stopped"))
    with any_db.write() as connection:
        for each, patience_s in ((idle, 600), (busy, 600), (lost, 0), (stopped, 600)):
            workers.beat(connection, each, patience_s, stopped=each is stopped)
    take(any_db, campaign, 1, "busy")
    assert sorted((w.state, w.problem) for w in campaigns.workers(any_db)) == [
        ("busy", "1x256x256 fp16 NN"),
        ("idle", None),
        ("lost", None),
        ("stopped", None),
    ]
    assert campaigns.status(any_db, campaign).workers == 2


def test_time_left_is_at_the_pace_so_far_and_within_the_wall_time():
    assert time_left_s(60, 0, 10, None) is None
    assert time_left_s(60, 3, 10, None) == 200
    assert time_left_s(60, 3, 10, 100) == 40
    assert time_left_s(60, 3, 10, 30) is None


def test_demand_becomes_a_campaign_for_each_soc_kernel_and_policy(db):
    with pytest.raises(FieldError, match="no lookup has asked"):
        campaigns.start_from_demand(db)
    asked = Demand(SOC, "catlass", Problem(8, 256, 256), "cold", 500, 9.0)
    others = [replace(asked, problem=Problem(9, 256, 256)), replace(asked, l2="warm", calls=2)]
    with db.write() as connection:
        store_usage(connection, SOC, asked.problem, Usage(3, 12.5, "MatMulV3"))
        demand.add(connection, [asked, *others, replace(asked, soc=get_soc("910b4"), calls=1)])

    made = [campaigns.status(db, campaign) for campaign in campaigns.start_from_demand(db)]
    assert [(c.soc[-2:], c.l2, c.total) for c in made] == [
        ("B3", "cold", 2),
        ("B3", "warm", 1),
        ("B4", "cold", 1),
    ]
    first = queued(db, made[0].id)[0]
    assert (first.calls, first.observed_us, first.op_type) == (500, 12.5, "MatMulV3")
    done = CliRunner().invoke(
        build_app(), ["campaign", "start", "--from-demand", "--soc=910b4", "--db", db.name]
    )
    assert done.stdout == "Campaign 3 is queued: 0 of 1 done on Ascend910B4.\n"


def test_starting_from_the_demand_again_starts_only_what_is_new(any_db):
    asked = Demand(SOC, "catlass", Problem(8, 256, 256), "cold", 500, 9.0)
    with any_db.write() as connection:
        demand.add(connection, [asked])
    with ThreadPoolExecutor(4) as clicks:
        assert list(clicks.map(campaigns.start_from_demand, [any_db] * 4)) == [[1]] * 4
    with any_db.write() as connection:
        demand.add(connection, [replace(asked, problem=Problem(9, 256, 256))])
    assert campaigns.start_from_demand(any_db) == [1, 2]
    assert campaigns.problem_keys(any_db, 2) == ["9x256x256"]

    # What the model has answered is worth another campaign only once a device is there.
    with any_db.write() as connection:
        rows.change(connection, 1, runner="model")
    end(any_db, 1, 1, "done")
    assert campaigns.start_from_demand(any_db) == [1, 2]
    with any_db.write() as connection:
        workers.beat(connection, member("npu"), 600)
    assert campaigns.start_from_demand(any_db) == [2, 3]


def test_the_wall_time_does_not_cut_the_models_time_left(db):
    campaign = campaigns.start(db, workload(2, 1), SOC, options=CampaignOptions("model", wall_time_s=1))
    end(db, campaign, 1, "done")
    with db.write() as connection:
        rows.change(connection, campaign, runner="model", started_at=workers.now(connection) - 60)
        workers.beat(connection, member("model"), 600)
    assert campaigns.status(db, campaign).time_left_s >= 60


def test_a_campaign_names_its_lost_workers_and_resume_frees_their_problems(any_db):
    campaign = campaigns.start(any_db, workload(2, 1), SOC)
    with any_db.write() as connection:
        workers.beat(connection, replace(member("npu"), id="alive"), 600)
    take(any_db, campaign, 1, "dead")
    take(any_db, campaign, 2, "alive")
    lost = campaigns.LostWorker("dead", "2x256x256 fp16 NN", taken_over=False)
    assert campaigns.lost_workers(any_db, campaign) == [lost]
    campaigns.resume(any_db, campaign)
    assert [(row.position, row.job) for row in queued(any_db, campaign)] == [(1, None)]
    take(any_db, campaign, 1, "alive")
    assert campaigns.lost_workers(any_db, campaign) == [replace(lost, taken_over=True)]


@pytest.mark.parametrize(
    ("settings", "options", "serving"),
    [
        ({"asked_runner": "replay"}, "--replay FILE.csv", member("replay")),
        ({"asked_runner": "replay", "recording_name": "t.csv"}, "--runner model", member("model")),
        ({"asked_runner": "npu"}, "--runner npu", member("npu")),
        ({"asked_runner": "a.b"}, "--kernel FILE.toml", replace(member("model"), kernels=("a.b",))),
    ],
)
def test_the_offered_command_starts_a_worker_that_serves(db, settings, options, serving):
    campaign = campaigns.start(db, workload(1), SOC, options=CampaignOptions(name="夜间\u3000调优"))
    with db.write() as connection:
        rows.change(connection, campaign, **settings)
        workers.beat(connection, serving, 600)
    status = campaigns.status(db, campaign)
    assert (status.worker_command, status.workers) == (f"tilewright worker --soc {SOC.name} {options}", 1)


def test_too_many_problems_or_none_are_refused_and_nothing_is_stored(db):
    with pytest.raises(FieldError, match="at most 20,000"):
        campaigns.start(db, workload(*range(1, MAX_PROBLEMS + 2)), SOC)
    with pytest.raises(FieldError, match=r"nothing to tune.*catlass\.quant"):
        campaigns.start(db, workload(1), SOC, "catlass.quant")
    assert campaigns.list_campaigns(db) == []


@pytest.mark.parametrize("campaign", [0, 1, -1, 2**70])
def test_an_unknown_id_is_bad_input(any_db, campaign):
    for action in (campaigns.status, campaigns.cancel, campaigns.resume):
        with pytest.raises(UnknownCampaign):
            action(any_db, campaign)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("campaign start --soc 910b3", "either a workload or --from-demand"),
        ("campaign start 1x1x1 --from-demand", "either a workload or --from-demand"),
        ("campaign start --from-demand --kernel cann", "from the lookups"),
        ("campaign start 1x1x1", "soc: is required"),
        ("campaign start 1x1x1 --soc 910b3 --wall-time 8", "wall-time: '8' is not a time"),
        ("campaign start 1x1x1 --soc 910b3 --runner gpu", "runner: 'gpu' is not one of"),
        ("campaign start 1x1x1 --soc 910b3 --runner npu --replay x.csv", "replay: only the replay runner"),
        ("worker --runner model --device 1", "are for the npu runner, not for model"),
        ("worker --python no/such/python", "python: no/such/python is not a program"),
        ("worker --runner model --heartbeat 10 --lost-after 20", "lost-after: must be at least three"),
    ],
)
def test_bad_options_are_named(db, line, message):
    error = CliRunner().invoke(build_app(), [*line.split(), "--db", db.name]).exception
    assert isinstance(error, InputError) and message in str(error)


def test_only_a_worker_imports_dbos():
    script = "import sys, api.service.app, tilewright.cli as c; c.build_app(); exit('dbos' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], env=environment()).returncode == 0

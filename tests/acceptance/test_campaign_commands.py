"""Campaigns from the command line, on SQLite."""

import csv
import json

import pytest
from typer.testing import CliRunner

from db import answers, measurements, usage
from search_spaces import Problem, get_soc
from tests.support.fleet import Fleet
from tests.support.npu import needs_stand_ins, npu_environment
from tests.support.processes import wait_for
from tilewright.cli import build_app
from tuner import campaigns
from tuner.workloads import Entry, Workload

pytestmark = pytest.mark.slow

QUICK = {"TILEWRIGHT_HEARTBEAT": 0.1}
SOC = get_soc("910b3")


def here(db, line, *more):
    """The JSON of a `campaign` command, without the cost of a process."""
    words = ["campaign", *line.split(), *more, "--db", db.name, "--json"]
    done = CliRunner().invoke(build_app(), words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.splitlines()]


def wait_until_finished(db, campaign):
    wait_for(lambda: campaigns.status(db, campaign).state == "finished")


def test_a_worker_with_no_npu_serves_what_it_may_and_stops_cleanly(cli, db):
    (cli.folder / "layers.csv").write_text(
        "m,n,k,dtype,calls\n64,64,64,,1\n512,512,512,,70\n64,64,64,fp4,2\n"
    )
    started = cli("campaign", "start", "layers.csv", "--soc", "910b3", "--kernel", "catlass.basic")
    assert started.stdout == "Campaign 1 is queued: 0 of 2 done on Ascend910B3.\n"
    assert "skipped 64x64x64 fp4" in started.stderr and "waits for a worker" in started.stderr
    [measuring] = here(db, "start 96x96x96 --soc 910b3 --runner npu")
    [other_chip] = here(db, "start 96x96x96 --soc 910b4 --wall-time 8h")
    assert other_chip["wall_time_s"] == 8 * 3600

    with cli.background("worker", "--runner", "model", **QUICK) as worker:
        [watched] = here(db, "status 1 --watch")
        assert (watched["state"], watched["done"], watched["measured"]) == ("finished", 2, 0)
        wait_until_finished(db, other_chip["id"])
        worker.terminate()
        assert worker.wait() == 0

    listed = [(c["id"], c["state"], c["done"], c["failed"], c["total"]) for c in here(db, "status")]
    assert listed == [(3, "finished", 1, 0, 1), (2, "queued", 0, 0, 1), (1, "finished", 2, 0, 2)]
    with db.read() as connection:
        assert {answer.target.problem.m for answer in answers.of_soc(connection, SOC)} == {64, 512}
        assert usage.of_soc(connection, SOC)["512x512x512"].calls == 70
    log = (cli.folder / "process.log").read_text()
    assert log.index("512x512x512") < log.index("64x64x64") and "Traceback" not in log

    table = cli("campaign", "status", 1).stdout
    assert "layers.csv" in table and "stopped" in table and "skipped 64x64x64 fp4" in table
    assert here(db, f"cancel {measuring['id']}")[0]["state"] == "cancelled"
    assert here(db, f"resume {measuring['id']}")[0]["state"] == "queued"


@pytest.mark.parametrize("holder", ["campaign", "worker"])
def test_recorded_timings_come_from_the_campaign_or_from_the_worker(cli, db, holder):
    path = cli.folder / "timings.csv"
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(
            ["soc", "kernel", "m", "n", "k", "l1_m", "l1_n", "l1_k", "l0_m", "l0_n", "l0_k", "time_us"]
        )
        for tile, time_us in ((32, 30), (64, 10), (128, 20)):
            rows.writerow([SOC.name, "catlass.basic", 256, 256, 256, *[tile, 128, 64] * 2, time_us])
    replay = {"campaign": (), "worker": (), holder: ("--replay", str(path))}

    here(db, "start 256x256x256 64x64x64 --soc 910b3 --runner replay", *replay["campaign"])
    if holder == "campaign":
        path.unlink()
    with cli.background("worker", "--soc", "910b3", "--runner", "replay", *replay["worker"], **QUICK):
        wait_until_finished(db, 1)

    status = campaigns.status(db, 1)
    assert (status.runner, status.done, status.measured, status.trials) == ("replay", 2, 1, 3)
    [unmeasured] = campaigns.unmeasured(db, 1)
    assert unmeasured.problem.startswith("64x64x64") and "timings.csv has no rows" in unmeasured.reason
    with db.read() as connection:
        assert len(list(measurements.of_soc(connection, SOC))) == 3
        assert [a.time_us for a in answers.of_soc(connection, SOC, source="measured", l2="cold")] == [10]


@needs_stand_ins
def test_an_npu_worker_serves_its_own_soc_and_is_preferred_to_a_model_worker(cli, db):
    device = npu_environment(cli.folder, faults=False)
    with (
        cli.background("worker", "--runner", "model", **QUICK),
        cli.background("worker", "--runner", "npu", log="npu.log", **QUICK, **device) as worker,
    ):
        wait_for(lambda: worker.poll() is not None or len(campaigns.workers(db)) == 2)
        served = {(w.runner, w.soc, w.device) for w in campaigns.workers(db)}
        assert served == {("model", None, None), ("npu", SOC.name, 0)}
        workload, options = Workload((Entry(Problem(24, 40, 64)),)), campaigns.CampaignOptions(budget=2)
        for soc in (SOC, get_soc("910b4")):
            wait_until_finished(db, campaigns.start(db, workload, soc, "catlass.basic", options=options))
        worker.terminate()
        assert worker.wait() == 0
    ended = [(c.soc, c.runner, c.measured) for c in campaigns.list_campaigns(db)]
    assert ended == [("Ascend910B4", "model", 0), (SOC.name, "npu", 1)]


def test_a_survivor_takes_over_on_sqlite_too(db, tmp_path):
    workload = Workload(tuple(Entry(Problem(m, 256, 256)) for m in (300, 200, 100)))
    campaign = campaigns.start(
        db, workload, SOC, "catlass.basic", options=campaigns.CampaignOptions(budget=5)
    )
    with Fleet(tmp_path, db.name) as fleet:
        fleet.order("hold", 300)
        fleet.add(2)
        [victim] = wait_for(lambda: fleet.held(300))
        victim.kill()
        victim.join()
        fleet.lift("hold", 300)
        wait_until_finished(db, campaign)
    with db.read() as connection:
        assert len(list(measurements.of_soc(connection, SOC))) == len(fleet.journal()) == 15

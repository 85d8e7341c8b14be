"""A user's kernel from the command line, with real builds, a real service and real workers."""

import pytest

from tests.support.headers import needs_compiler
from tests.support.processes import ROOT, wait_for
from tests.support.user_kernels import BEST, BOWL

pytestmark = pytest.mark.slow


@needs_compiler
def test_one_command_tunes_the_cpu_example_and_the_service_gives_the_winner(cli, lab):
    example = ROOT / "examples" / "cpu" / "gemm.toml"
    [tuned] = cli.json("tune", "50x70x90", "--soc", "cpu", "--kernel", example, "--budget", 4)
    assert (tuned["source"], tuned["trials"]) == ("measured", 4)
    assert 0 < tuned["time_us"] <= tuned["stock_us"]
    with cli.serve() as http:
        query = {"soc": "cpu", "kernel": "example.cpu", "m": 50, "n": 70, "k": 90}
        served = http.get("/v1/tiling", params=query).json()
    assert (served["tiling"], served["time_us"]) == (tuned["tiling"], tuned["time_us"])
    summary = cli("tune", "50x70x90", "--soc", "cpu", "--kernel", example, "--budget", 4).stdout
    assert "over stock" in summary and "CANN" not in summary


def test_a_campaign_runs_on_a_worker_that_was_given_the_file(cli, lab):
    def start(shape, *more):
        cli("campaign", "start", shape, "--soc", "cpu", "--kernel", lab.path, "--budget", 20, *more)

    def is_done(number):
        return f"campaign {number}: " in (lab.folder / "worker.log").read_text()

    lab.write()
    with cli.background("worker", "--kernel", lab.path, "--heartbeat", 0.2, log="worker.log"):
        start("64x64x64", "--sampler", "random")
        wait_for(lambda: is_done(1))
        on_worker = lab.lines("ran.log")
        lab.tune(sampler="random", db=lab.folder / "alone.db")
        assert lab.lines("ran.log") == 2 * on_worker
        lab.write(script=BOWL.replace("100", "200"))
        start("32x32x32")
        wait_for(lambda: is_done(2))
    [answer] = cli.json("lookup", "32x32x32", "--soc", "cpu", "--kernel", "acme.gemm")
    assert (answer["tiling"], answer["time_us"], answer["stale"]) == (BEST, 200, False)

"""Ranges of M, from the service, from a snapshot and in the client."""

import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from api.lookup.layers import EXACT_MISSES
from db import Database
from search_spaces import KERNELS, Problem, Target, kernels_named, targets_for
from tests.support.lookup_vectors import SOC, store, store_crash
from tests.support.processes import ROOT, wait_for
from tests.support.service import metric, serving
from tilewright_client import Client
from tuner.answers import Resolver
from tuner.answers.layers import Layer
from tuner.answers.prediction import predicted_answer
from tuner.answers.ranges import SPANS
from tuner.cost_model import CostModel
from tuner.exports import snapshot

MODEL, BASIC = CostModel(), KERNELS["catlass.basic"]
RELEASED_CLIENT = ROOT / "tests" / "fixtures" / "client_0.1.zip"
LAYER = {"soc": "910b3", "kernel": "catlass.basic", "n": 2048, "k": 1024}


def basic(m, n=2048):
    return Target(SOC, BASIC, Problem(m, n, 1024))


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("ranges") / "tilewright.db") as db:
        store(db, [predicted_answer(MODEL, basic(100, 512))])
        yield db


@pytest.fixture(scope="module")
def http(database):
    with serving(database) as client:
        yield client


@pytest.mark.parametrize(
    "key", ["1x4096x4096,trans_b=1", "1x72x2048,dtype=bf16,trans_a=1", "1x512x256,dtype=int8,trans_a=1"]
)
def test_every_m_gets_a_legal_tiling_of_a_kernel_that_takes_it(key):
    problem = Problem.from_key(key)
    found = Layer.of(Resolver(), SOC, kernels_named("catlass"), problem, "cold").answers(SPANS[0])
    for m in range(1, 513):
        answer = found.answer(replace(problem, m=m))
        assert not answer.target.kernel.refusal(answer.target.problem, SOC)
        assert not answer.target.violations(answer.tiling)


def test_a_range_loses_little_and_its_time_is_its_tilings():
    problem, rng = Problem(1, 6144, 4096, trans_b=True), random.Random(0)
    found = Layer.of(Resolver(), SOC, kernels_named("catlass"), problem, "cold").answers(SPANS[0])
    losses = []
    for m in (19, 387, 424, *rng.sample(range(1, 513), 9)):
        answer = found.answer(replace(problem, m=m))
        time_us = MODEL.predict_one(answer.target, answer.tiling)
        assert answer.time_us == pytest.approx(time_us, rel=0.1)
        losses.append(
            time_us / Resolver().resolve(targets_for(SOC, "catlass", answer.target.problem)).time_us
        )
    assert np.mean(losses) < 1.01 and max(losses) < 1.05


def test_a_sweep_over_m_runs_the_model_only_a_few_times(http):
    before = metric(http, "misses_solved")
    replies = [http.get("/v1/tiling", params=LAYER | {"m": m}).json() for m in range(1, 60)]
    assert [reply["source"] for reply in replies] == ["model"] * EXACT_MISSES + ["range"] * (
        59 - EXACT_MISSES
    )
    assert metric(http, "misses_solved") - before == EXACT_MISSES


def test_after_one_miss_the_client_answers_any_m_by_itself(http):
    with Client(str(http.base_url), soc="910b3", kernel="catlass.basic", timeout_s=100) as client:
        assert client.lookup(7, 1536, 1024).source == "fallback"
        wait_for(lambda: not client._misses.incomplete and client.lookup(7, 1536, 1024).source == "model")
    for m in (1, 300, 513, 5000, 10**6):
        found = client.lookup(m, 1536, 1024)
        assert (found.source, basic(m, 1536).violations(found.tiling)) == ("range", {})
    with pytest.raises(ValueError, match="m: must be"):
        client.lookup(0, 1536, 1024)


def test_a_failure_at_one_m_takes_its_tiling_out_of_the_layers_ranges(http, database):
    def tilings():
        return [
            each["tiling"]
            for each in http.get("/v1/ranges", params=LAYER | {"m": 1, "n": 768}).json()["ranges"]
        ]

    first = tilings()[0]
    with Client(
        str(http.base_url), soc="910b3", kernel="catlass.basic", refresh_s=0.1, timeout_s=100
    ) as client:
        client.lookup(400, 768, 1024, wait=True)
        assert client.lookup(1, 768, 1024, wait=True).tiling == first
        store_crash(database, basic(2, 768), first)
        wait_for(lambda: first not in tilings())
        wait_for(lambda: client.lookup(1, 768, 1024).tiling != first)


def test_a_kernel_with_no_ranges_is_one_gap(http):
    [gap] = http.get("/v1/ranges", params=LAYER | {"m": 1, "kernel": "cann"}).json()["ranges"]
    assert (gap["tiling"], gap["last_m"]) == (None, 2**30)


def test_snapshots_carry_the_ranges_of_tuned_layers(http, database, tmp_path):
    snapshot.export(database, SOC, tmp_path / "file.json")
    wait_for(lambda: http.get("/v1/snapshot?soc=910b3").json()["ranges"])
    assert http.get("/v1/snapshot?soc=910b3").content == (tmp_path / "file.json").read_bytes()
    assert not http.get("/v1/snapshot?soc=910b3&ranges=false").json()["ranges"]
    client = Client(snapshot=tmp_path / "file.json", kernel="catlass.basic")
    sources = [client.lookup(m, n, 1024).source for m, n in ((99, 512), (100, 512), (9999, 512), (99, 513))]
    assert sources == ["range", "model", "range", "fallback"]


def test_the_released_client_works_with_this_service_and_its_snapshots(http, database, tmp_path):
    snapshot.export(database, SOC, tmp_path / "file.json")
    script = f"""
from tilewright_client import Client
offline = Client(snapshot="{tmp_path}/file.json", kernel="catlass.basic")
online = Client("{http.base_url}", soc="910b3", kernel="catlass.basic", timeout_s=100)
print(*(offline.lookup(m, 512, 1024).source for m in (100, 99)))
print(*(online.lookup(m, 640, 1024, wait=True).source for m in (1, 2, 3, 4, 5)))
"""
    done = subprocess.run(
        [sys.executable, "-I", "-c", f"import sys; sys.path.insert(0, '{RELEASED_CLIENT}'){script}"],
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["model fallback", "model model model model range"], done.stderr

"""Whatever the evidence and its order of arrival, every reader gives the same legal, unfailed answer."""

import csv
import io
import random
from dataclasses import replace

import pytest

from db import Database, Measurement, Status
from search_spaces import KERNELS, Problem, Target, get_soc
from tests.support.headers import Header, needs_compiler
from tests.support.service import serving
from tilewright_client import Client
from tuner.answers import lookup, record
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel
from tuner.exports import cpp, snapshot

SOC, KERNEL = get_soc("910b3"), KERNELS["catlass.basic"]
TOOLCHAINS = ["", "CANN 8.0.0", "CANN 8.5.0", "CANN 8.5.0, CATLASS 1.5.0", "CANN 8.5.0, CATLASS 1.6.0"]
TARGETS = [Target(SOC, KERNEL, Problem(m, 1024, 1024)) for m in range(256, 256 * 13, 256)]


def random_rows(rng, target):
    stock, best = target.stock(), predicted_answer(CostModel(), target).tiling
    poor = stock | dict.fromkeys(("l1_m", "l1_n", "l1_k", "l0_m", "l0_n", "l0_k"), 16)
    tilings = [stock, best, poor, stock | {"l1_k": 4096}, *(stock | {"swizzle_offset": n} for n in (1, 2))]
    for _ in range(rng.randint(1, 9)):
        status = rng.choice([Status.OK] * 8 + list(Status))
        time_us = rng.choice([40.0, 40.2, 55.0, 9000.0]) if status == Status.OK else None
        facts = {"toolchain": rng.choice(TOOLCHAINS), "host": rng.choice(["", "one", "two"])}
        l2 = rng.choice(["cold", "cold", "warm", None])
        yield Measurement(SOC, KERNEL, target.problem, rng.choice(tilings), l2, time_us, status, **facts)


def arrive(db, rows, rng):
    rows = rng.sample(rows, len(rows))
    while rows:
        count = rng.randint(1, 6)
        with db.write() as connection:
            record(connection, rows[:count])
        rows = rows[count:]


def wrong_results(rows, target):
    return [row.tiling for row in rows if row.problem == target.problem and row.status == Status.WRONG_RESULT]


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_arrival_never_matters(db, any_db, tmp_path, seed):
    rng = random.Random(seed)
    rows = [row for target in TARGETS[:6] for row in random_rows(rng, target)]
    asked = [
        replace(t, l2=l2, soc=soc)
        for t in TARGETS[:6]
        for l2 in ("cold", "warm")
        for soc in (SOC, SOC.limited(8))
    ]
    with Database(tmp_path / "other.db") as other:
        arrive(any_db, rows, rng)
        arrive(other, rows, rng)
        assert [lookup(any_db, [t]) for t in asked] == [lookup(other, [t]) for t in asked]


@needs_compiler
@pytest.mark.parametrize("seed", range(2))
def test_every_reader_gives_the_same_answer(cli, db, tmp_path, seed):
    rng = random.Random(seed)
    rows = [row for target in TARGETS for row in random_rows(rng, target)]
    arrive(db, rows, rng)
    expected = {target: lookup(db, [target]) for target in TARGETS}
    assert {"measured", "model"} <= {answer.source for answer in expected.values()}
    snapshot.export(db, SOC, tmp_path / "snapshot.json")
    cpp.export(db, SOC, tmp_path / "all.h")
    cpp.export(db, SOC, tmp_path / "few.h", max_variants=1)
    problems = [target.problem for target in TARGETS]
    whole, few = (Header(tmp_path / name, KERNEL).ask(problems) for name in ("all.h", "few.h"))
    with serving(db) as http, Client(snapshot=tmp_path / "snapshot.json") as client:
        table = csv.DictReader(io.StringIO(http.get("/tilings.csv?l2=cold").text))
        listed = {int(row["m"]): row["tiling"] for row in table}
        for (target, answer), in_header, in_few in zip(expected.items(), whole, few, strict=True):
            p = target.problem
            query = {"soc": SOC.name, "kernel": KERNEL.name, "m": p.m, "n": p.n, "k": p.k}
            assert http.get("/v1/tiling", params=query).json() == answer.to_json()
            offline = client.lookup(p.m, p.n, p.k, kernel=KERNEL.name).tiling
            for tiling in (answer.tiling, offline, in_header.tiling, in_few.tiling):
                assert not target.violations(dict(tiling))
                assert tiling not in wrong_results(rows, target)
            if answer.source == "measured" or p.m in listed:
                assert offline == in_header.tiling == answer.tiling
                assert listed[p.m] == " ".join(f"{name}={value}" for name, value in answer.tiling.items())
    for target in TARGETS[:2]:
        args = target.problem.shape, "--soc", SOC.name, "--kernel", KERNEL.name
        assert cli.json("lookup", *args) == [expected[target].to_json()]


def test_a_wrong_result_leaves_the_fallbacks_and_the_what_if_page(db, tmp_path):
    target = TARGETS[0]
    wrong = [target.stock(), predicted_answer(CostModel(), target).tiling]
    with db.write() as connection:
        record(
            connection,
            [Measurement(SOC, KERNEL, target.problem, t, "cold", None, Status.WRONG_RESULT) for t in wrong],
        )
    snapshot.export(db, SOC, tmp_path / "snapshot.json")
    with Client(snapshot=tmp_path / "snapshot.json") as client:
        fallback = dict(client.lookup(256, 1024, 1024, kernel=KERNEL.name).tiling)
    assert fallback not in wrong and not target.violations(fallback)
    with serving(db) as http:
        asked = {"soc": SOC.name, "kernel": KERNEL.name, "shape": target.problem.shape}
        assert "failed in a trial" not in http.get("/what-if", params=asked).text
        assert "failed in a trial" in http.get("/what-if", params=asked | wrong[1]).text

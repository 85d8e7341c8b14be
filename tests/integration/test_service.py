import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from api.http.guards import MAX_BODY_BYTES
from api.routes.forms import MAX_BATCH
from db import Answer, Database
from search_spaces import Problem, targets_for
from tests.support.lookup_vectors import ANSWERS, SOC, VECTORS, store, target_of
from tests.support.processes import TOKEN, wait_for
from tests.support.service import demanded, metric, serving
from tuner.answers.resolve import lookup
from tuner.cost_model import CostModel

STORED = {"soc": SOC.name, "m": 1024, "n": 576, "k": 6144}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("service") / "tilewright.db") as db:
        store(db)
        yield db


@pytest.fixture(scope="module")
def http(database):
    with serving(database) as client:
        yield client


def ask(http, **query):
    return http.get("/v1/tiling", params={"soc": "910b3"} | query)


def batch(http, problems, **defaults):
    reply = http.post(
        "/v1/tilings/batch",
        content=json.dumps({"problems": problems} | defaults),
        headers={"Content-Type": "application/json"},
    )
    assert reply.status_code == 200, reply.text
    return reply.json()["results"]


def test_the_vectors(http):
    for v in VECTORS["lookups"] * 3:
        assert (
            ask(http, kernel=v["kernel"], l2=v["l2"], **v["problem"]).json() == ANSWERS[v["answer"]].to_json()
        )
    for v in VECTORS["unstored"]:
        assert not target_of(v).violations(ask(http, kernel=v["kernel"], **v["problem"]).json()["tiling"])
    for v in VECTORS["refused"]:
        assert ask(http, kernel=v["kernel"], **v["problem"]).json()["detail"][0]["loc"] == ["query", "kernel"]


@pytest.mark.parametrize(("m", "max_cores"), [(16, 16), (16, 8), (20, 20), (3000, 20)])
def test_the_service_and_the_command_agree(http, database, m, max_cores):
    fields = {"m": m, "n": 4096, "k": 4096, "dtype": "bf16", "trans_b": True}
    expected = lookup(database, targets_for(SOC.limited(max_cores), "catlass", Problem(**fields)))
    for _ in range(2):
        assert ask(http, **fields, max_cores=max_cores, native=True).json() == expected.to_json(native=True)


def test_a_family_with_one_stored_prediction_still_considers_its_other_kernels(http, database):
    basic, *others = targets_for(SOC, "catlass", Problem(300, 300, 300))
    slow = Answer(basic, ANSWERS["one"].tiling, "model", 1e6, None, model=CostModel().version)
    store(database, [slow])
    wait_for(lambda: ask(http, m=300, n=300, k=300, kernel="catlass.basic").json() == slow.to_json())
    assert ask(http, m=300, n=300, k=300).json()["kernel"] in [target.kernel.name for target in others]


@pytest.mark.parametrize(
    ("url", "field"),
    [
        ("tiling?m=1&n=1&k=1", "soc"),
        ("tiling?soc=911&m=1&n=1&k=1", "soc"),
        ("tiling?soc=910b3&m=1&n=1", "k"),
        *(
            (f"tiling?soc=910b3&n=1&k=1&m={rest}", field)
            for rest, field in {
                "0": "m",
                "1e3": "m",
                "9" * 40: "m",
                "1&m=2": "m",
                "1&%6d=2": "m",
                "9" * 10: "m",
                "1&dtype=%ff%00": "dtype",
                "1&trans_b=maybe": "trans_b",
                "1&transb=true": "transb",
                "1&kernel=cutlass": "kernel",
                "1&l2=hot": "l2",
                "1&max_cores=0": "max_cores",
                "1&native=2": "native",
            }.items()
        ),
        ("tilings?limit=1001", "limit"),
        ("tilings?dtype=fp64", "dtype"),
        ("tilings?max_cores=4", "soc"),
        ("tilings?colour=red", "colour"),
        ("snapshot", "soc"),
        ("snapshot?soc=910b3&kernel=catlass", "kernel"),
        ("demand?soc=nothing", "soc"),
    ],
)
def test_a_bad_request_names_its_field(http, url, field):
    reply = http.get(f"/v1/{url}")
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["query", field])


def test_a_batch_keeps_its_order_and_gives_each_bad_item_its_error(http):
    shape = {"m": 1024, "n": 576, "k": 6144}
    bad = [{"m": 1.5}, {"calls": 0}, {"\ud800": 1}, {"soc": ["x"]}, {"m": float("nan")}]
    results = batch(http, [shape | {"trans_b": True}, *(shape | b for b in bad), 7, shape], soc="910b3")
    assert [results[0], results[-1]] == [ANSWERS["nt-optimized"].to_json(), ANSWERS["nn-basic"].to_json()]
    assert [r["error"]["field"] for r in results[1:-1]] == ["m", "calls", "\ud800", "soc", "m", None]


def test_a_batch_and_a_body_have_limits(http):
    assert len(batch(http, [STORED] * MAX_BATCH)) == MAX_BATCH
    too_many = http.post("/v1/tilings/batch", json={"problems": [STORED] * (MAX_BATCH + 1)})
    assert (too_many.status_code, too_many.json()["detail"][0]["loc"]) == (422, ["body", "problems"])
    body = b" " * (MAX_BODY_BYTES + 1)
    assert http.post("/v1/tilings/batch", content=body).status_code == 413
    assert http.post("/v1/tilings/batch", content=iter([body])).status_code == 413
    assert http.post("/campaigns/preview", content=body).status_code != 413


def test_stored_answers_are_listed_with_filters_and_pages(http):
    def page(**query):
        return http.get("/v1/tilings", params={"soc": "910b3", "source": "measured"} | query).json()

    paged = [item for offset in range(0, 20, 5) for item in page(limit=5, offset=offset)["items"]]
    assert sorted(paged, key=str) == sorted((answer.to_json() for answer in ANSWERS.values()), key=str)
    assert page(limit=1)["total"] == page(kernel="catlass")["total"] == len(ANSWERS)
    assert page(kernel="catlass.splitk", dtype="bfloat16", m=16)["items"] == [
        ANSWERS["decode-splitk"].to_json()
    ]
    assert page(stale=True)["items"] == [ANSWERS["square-splitk-stale"].to_json()]
    assert page(soc="910b1") == {"items": [], "total": 0}


def test_identical_misses_share_one_run_of_the_model(http):
    before = metric(http, "misses_solved")
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: ask(http, m=555, n=100_000, k=555).json(), range(16)))
    assert replies == [replies[0]] * 16
    assert metric(http, "misses_solved") == before + 1


def test_what_is_not_measured_counts_as_demand(http):
    before = metric(http, "lookups_total", outcome="measured")
    ask(http, **STORED)
    ask(http, m=2048, n=2048, k=2048, kernel="catlass.splitk")
    for _ in range(3):
        ask(http, m=41, n=41, k=41, kernel="catlass.basic")
    batch(http, [{"soc": "910b3", "kernel": "catlass.basic", "m": 41, "n": 41, "k": 41, "calls": 100}])
    wait_for(lambda: demanded(http).get(41) == 103)
    assert 2048 in demanded(http), "a stale measurement is worth making again"
    assert 1024 not in demanded(http)
    stakes = [item["at_stake_us"] for item in http.get("/v1/demand").json()["items"]]
    assert stakes == sorted(stakes, reverse=True)
    assert metric(http, "lookups_total", outcome="measured") == before + 2


def test_a_snapshot_is_sent_again_only_when_its_own_soc_changes(http, database):
    def snapshot(etag=""):
        return http.get("/v1/snapshot?soc=910b1", headers={"If-None-Match": etag})

    def store_and_see(answer):
        store(database, [answer])
        wait_for(lambda: ask(http, soc=answer.target.soc.name, m=1, n=1, k=1).json() == answer.to_json())

    etag, one = snapshot().headers["ETag"], ANSWERS["one"]
    store_and_see(replace(one, target=replace(one.target, soc=replace(SOC, name="Ascend910B2"))))
    assert snapshot(f'"other", W/{etag}').status_code == 304
    store_and_see(replace(one, target=replace(one.target, soc=replace(SOC, name="Ascend910B1"))))
    assert "1x1x1" in snapshot(etag).json()["kernels"]["catlass.basic"]["answers"]["cold"]


def test_a_private_service_wants_the_token_or_a_sign_in_for_reads(database):
    with serving(database, private=True) as http:
        assert http.get("/healthz").status_code == 200
        for url in ("/", "/metrics", "/v1/tilings", "/v1/tiling?soc=910b3&m=1&n=1&k=1"):
            assert http.get(url, headers={"Authorization": "Bearer wrong"}).status_code == 401
            assert http.get(url, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
        http.get("/signin", params={"token": TOKEN})
        assert ask(http, **STORED).status_code == 200

"""The service behind a proxy, and under callers who are slow, many or gone."""

import multiprocessing
import os
import re
import signal
import socket
import threading
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from db import Database
from search_spaces import KERNELS, Problem, Target
from tests.support.lookup_vectors import ANSWERS, SOC, store
from tests.support.processes import TOKEN, wait_for
from tests.support.service import demanded, metric, serving
from tilewright_client import Client
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel

pytestmark = pytest.mark.slow

PROXIED = {"X-Forwarded-Proto": "https", "X-Forwarded-Prefix": "/lab/tiles"}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("strain") / "tilewright.db") as db:
        store(db)
        yield db


@pytest.fixture(scope="module")
def http(database):
    with serving(database, miss_cache=2) as client:
        yield client


def sent(http, request):
    connection = socket.create_connection((http.base_url.host, http.base_url.port))
    connection.sendall(request)
    return connection


def test_head_is_get_without_the_body(http):
    for path in ("/", "/healthz", "/v1/tiling?soc=910b3&m=1&n=1&k=1", "/assets/page.css"):
        head = http.head(path)
        assert (head.status_code, head.content) == (200, b"")
        assert head.headers["content-length"] == http.get(path).headers["content-length"]


@pytest.mark.parametrize("kept", ["", "/lab/tiles"], ids=["stripped", "kept"])
def test_behind_a_proxy_links_keep_the_prefix_and_the_cookie_is_secure(http, kept):
    signed = http.get(f"{kept}/signin?token={TOKEN}", headers=PROXIED)
    assert signed.headers["location"] == "/lab/tiles/"
    assert {"Secure", "Path=/lab/tiles"} <= set(signed.headers["set-cookie"].split("; "))
    for page in ("/", "/campaigns", "/docs"):
        links = re.findall(r'(?:href|src|action)="(/[^"]*)', http.get(kept + page, headers=PROXIED).text)
        assert links and all(link.startswith("/lab/tiles/") for link in links)
    assert http.get(f"{kept}/campaigns/", headers=PROXIED).headers["location"] == "/lab/tiles/campaigns"
    for path in ("/assets/page.css", "/v1/tiling?soc=910b3&m=1&n=1&k=1"):
        assert http.get(kept + path, headers=PROXIED).status_code == 200


def test_a_prefix_that_is_no_plain_path_is_ignored(http):
    for prefix in ("//elsewhere.invalid", '/a"><b', "/a/../b"):
        assert 'href="/assets/page.css"' in http.get("/", headers={"X-Forwarded-Prefix": prefix}).text


def test_a_public_url_serves_a_proxy_that_sends_no_headers(database):
    with serving(database, public_url="https://lab.invalid/tiles", private=True) as http:
        assert [
            http.get(path).status_code for path in ("/healthz", "/tiles/healthz", "/tiles/v1/demand")
        ] == [200, 200, 401]
        assert "Secure" in http.get(f"/signin?token={TOKEN}").headers["set-cookie"]


def test_signing_out_ends_a_copied_cookie_too(http):
    http.cookies.clear()
    http.get(f"/signin?token={TOKEN}")
    copy = {"Cookie": "; ".join(f"{name}={value}" for name, value in http.cookies.items())}
    proof = re.search(r'name="proof" value="([^"]+)"', http.get("/").text)[1]
    assert http.post("/signout", data={"proof": proof}).status_code == 303
    assert "Sign out" not in http.get("/", headers=copy).text
    assert http.post("/signout", data={"proof": proof}, headers=copy).status_code == 401


def test_a_report_that_is_sent_again_counts_once_and_runs_no_model(http):
    solved = metric(http, "misses_solved")
    problems = [{"m": 900 + n, "n": n, "k": 64, "calls": 100} for n in range(1, 6)]
    for name in ("one", "one", "two"):
        report = {"id": name, "soc": "910b3", "problems": [*problems, {"m": 0}]}
        assert http.post("/v1/demand", json=report).status_code == 204
    wait_for(lambda: demanded(http).get(905) == 200)
    assert metric(http, "misses_solved") == solved


def test_a_report_that_is_refused_does_not_hold_back_later_ones(http):
    with Client(str(http.base_url), soc="910b3", refresh_s=0.05, timeout_s=100) as client:
        client._unsent = "a name that is too long" * 9, []
        client.lookup(931, 64, 64)
        wait_for(lambda: 931 in demanded(http))


def test_problems_in_use_are_not_worked_out_again_when_the_cache_is_too_small(http):
    with Client(
        str(http.base_url), soc="910b3", kernel="cann.matmul", refresh_s=0.05, timeout_s=100
    ) as client:
        shapes = [(800 + n, 16 * n, 64) for n in range(1, 5)]
        assert {client.lookup(*shape, wait=True).source for shape in shapes} == {"model"}
        solved = metric(http, "misses_solved")
        wait_for(lambda: [client.lookup(*shape) for shape in shapes] and demanded(http).get(804, 0) > 5)
        assert metric(http, "misses_solved") == solved


def test_a_slow_model_neither_multiplies_counts_nor_holds_back_a_measurement(db):
    with serving(db) as http:
        others = set(multiprocessing.active_children())
        with Client(str(http.base_url), soc="910b3", refresh_s=0.05, timeout_s=100) as patient:
            patient.lookup(999, 64, 64, wait=True)
        [worker] = set(multiprocessing.active_children()) - others
        with Client(str(http.base_url), soc="910b3", refresh_s=0.05, timeout_s=0.3) as client:
            wait_for(lambda: client.lookup(2, 2, 2).tiling)
            os.kill(worker.pid, signal.SIGSTOP)
            try:
                for _ in range(100):
                    client.lookup(77, 64, 64)
                body = b'{"soc": "910b3", "problems": [{"m": 77, "n": 64, "k": 64, "calls": 50}]}'
                head = b"POST /v1/tilings/batch HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
                with sent(http, head + b"Content-Length: %d\r\n\r\n" % len(body) + body):
                    time.sleep(1)
                store(db, [ANSWERS["one"]])
                wait_for(lambda: client.lookup(1, 1, 1).source == "measured")
            finally:
                os.kill(worker.pid, signal.SIGCONT)
            wait_for(lambda: metric(http, "miss_queue") == 0)
            client.lookup(78, 64, 64)
            wait_for(lambda: 78 in demanded(http))
            assert demanded(http)[77] == 100


def test_abandoned_exports_are_refused_or_dropped_and_block_nothing(db):
    best = predicted_answer(CostModel(), Target(SOC, KERNELS["catlass.basic"], Problem(64, 64, 64)))
    layers = [Target(SOC, best.target.kernel, Problem(64, 64 * n, 4096)) for n in range(1, 100)]
    store(db, [replace(best, target=layer) for layer in layers])
    request = b"GET /export?format=cpp&soc=910b3&kernel=catlass.basic HTTP/1.1\r\nHost: x\r\n\r\n"
    with serving(db) as http:
        others = set(multiprocessing.active_children())
        with ExitStack() as stack:
            for _ in range(45):
                stack.enter_context(sent(http, request))
            [exporter] = wait_for(lambda: set(multiprocessing.active_children()) - others)
            assert http.get("/export?format=csv&soc=910b3").status_code == 429
            assert http.get("/").status_code == 200
            cancel = http.post("/v1/campaigns/1/cancel", headers={"Authorization": f"Bearer {TOKEN}"})
            assert cancel.status_code == 404
        assert wait_for(lambda: exporter.exitcode) == -signal.SIGKILL
        wait_for(lambda: http.get("/export?format=csv&soc=910b3").status_code == 422)


def test_a_snapshot_whose_caller_has_gone_is_not_begun(db, monkeypatch):
    begun, gone = [], threading.Event()

    def slow_fallbacks(soc, failed):
        begun.append(soc.cube_cores)
        gone.wait()
        return {}

    monkeypatch.setattr("api.lookup.snapshots.fallbacks", slow_fallbacks)
    request = b"GET /v1/snapshot?soc=910b3&ranges=false&max_cores=%d HTTP/1.1\r\nHost: x\r\n\r\n"
    with serving(db) as http:
        with ExitStack() as stack:
            for cores in range(1, 11):
                stack.enter_context(sent(http, request % cores))
            wait_for(lambda: begun)
        for _ in range(5):  # Each reply shows that the service has had a turn to see who has gone.
            time.sleep(0.1)
            http.get("/healthz")
        gone.set()
        assert http.get("/v1/snapshot?soc=910b3&ranges=false").status_code == 200
    assert begun[1:] == [20]


def test_a_frozen_database_reads_as_down(postgres, monkeypatch):
    monkeypatch.setattr("api.lookup.index.SILENT_S", 0.5)
    with Database(postgres.new_database()) as db, serving(db) as http:
        with db.read() as connection:
            query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
            backends = list(connection.exec_driver_sql(query).scalars())
        for pid in backends:
            os.kill(pid, signal.SIGSTOP)
        try:
            wait_for(lambda: http.get("/healthz").json()["database"] == "down", 30)
        finally:
            for pid in backends:
                os.kill(pid, signal.SIGCONT)
        wait_for(lambda: http.get("/healthz").json()["database"] == "up")

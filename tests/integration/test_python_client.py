"""The Python client against a service that is well, dead, slow or something else."""

import gc
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

import pytest

from db import Database
from tests.support.lookup_vectors import ANSWERS, SOC, store
from tests.support.processes import ROOT, TOKEN, free_port, wait_for
from tests.support.service import demanded, serving
from tilewright_client import Answer, Client, Refused

FILE = ROOT / "tests" / "fixtures" / "snapshot_v1.json"
FORKS = """
import json, os, sys, time
from tilewright_client import Client

client = Client(sys.argv[1], soc="910b3", kernel="catlass.basic", timeout_s=100)
client.lookup(601, 64, 64)
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
sources = [client.lookup(1, 1, 1).source, client.lookup(602, 96, 64).source]
while (learned := client.lookup(602, 96, 64)).source == "fallback":
    time.sleep(0.02)
print(json.dumps([*sources, learned.source]))
"""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("client") / "tilewright.db") as db:
        store(db)
        yield db


@pytest.fixture(scope="module")
def http(database):
    with serving(database) as client:
        yield client


@pytest.fixture
def client(http):
    with Client(str(http.base_url), soc="910b3", kernel="catlass.basic", refresh_s=0.1, timeout_s=100) as c:
        yield c


@contextmanager
def impostor(behave):
    """A server on loopback that does with each connection what it is told."""
    done = threading.Event()

    def accept():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    connection.recv(65536)
                    behave(connection, done)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        done.set()
        listener.shutdown(socket.SHUT_RDWR)


def silent(connection, done):
    done.wait()


def dripping(connection, done):
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000000\r\n\r\n")
    while not done.wait(0.01):
        connection.sendall(b" ")


def not_http(connection, done):
    connection.sendall(b"hello\r\n")


def other_json(connection, done):
    connection.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 15\r\n\r\n{"results":[1]}')


def odd_refusal(detail):
    def behave(connection, done):
        body = json.dumps({"detail": detail}).encode()
        connection.sendall(b"HTTP/1.1 422 No\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        behave.requests += 1

    behave.requests = 0
    return behave


@pytest.mark.parametrize("detail", [[], [None], {}, 7])
def test_an_odd_reply_ends_no_thread(detail):
    behave = odd_refusal(detail)
    with impostor(behave) as url, Client(url, snapshot=FILE, refresh_s=0.01) as client:
        assert client.lookup(3, 5, 7).source == "fallback"
        wait_for(lambda: behave.requests > 10)


def test_a_miss_gives_the_fallback_at_once_and_later_the_services_answer(client, http):
    assert client.lookup(1, 1, 1).source == "measured"
    assert client.lookup(501, 64, 64).source == "fallback"
    learned = wait_for(lambda: (found := client.lookup(501, 64, 64)).source != "fallback" and found)
    served = http.get("/v1/tiling?soc=910b3&kernel=catlass.basic&m=501&n=64&k=64").json()
    assert asdict(learned).items() <= served.items()


def test_a_caller_can_wait_for_the_service(client):
    assert client.lookup(502, 64, 64, wait=True).source == "model"
    assert client.lookup(502, 64, 64, "half").source == "model"
    with pytest.raises(Refused, match="batch"):
        client.lookup(502, 64, 64, batch=2, kernel="cann.matmul", wait=True)


def test_calls_of_a_prediction_reach_the_demand_with_no_token(client, http):
    client.lookup(503, 64, 64, wait=True)
    for _ in range(99):
        client.lookup(503, 64, 64)
    wait_for(lambda: demanded(http).get(503) == 100)


def test_a_new_measurement_arrives_by_itself(client, database):
    assert client.lookup(1, 1, 1).time_us == 2.0
    store(database, [replace(ANSWERS["one"], time_us=1.25)])
    wait_for(lambda: client.lookup(1, 1, 1).time_us == 1.25)


def test_threads_get_the_answers_to_their_own_questions(client):
    asked = [answer for name, answer in ANSWERS.items() if name != "one"]

    def agrees(turn):
        t = (answer := asked[turn % len(asked)]).target
        client.lookup(700 + turn % 5, 64, 64)
        return client.lookup(**t.problem.to_fields(), kernel=t.kernel.name, l2=t.l2).tiling == answer.tiling

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(2000)))


def test_a_forked_child_answers_and_goes_on_learning(http):
    command = [sys.executable, "-c", FORKS, str(http.base_url)]
    done = subprocess.run(
        command, cwd=ROOT / "clients" / "python", capture_output=True, text=True, timeout=120
    )
    assert json.loads(done.stdout) == ["measured", "fallback", "model"], done.stderr


def test_an_unknown_soc_is_an_error_at_once(http):
    with pytest.raises(ValueError, match="the nearest are"):
        Client(str(http.base_url), soc="910b9", timeout_s=100)


def test_a_dropped_client_ends_its_thread(http):
    others = set(threading.enumerate())
    client = Client(str(http.base_url), snapshot=FILE, refresh_s=0.05)
    (thread,) = (t for t in set(threading.enumerate()) - others if t.name == "tilewright-client")
    del client
    gc.collect()
    wait_for(lambda: not thread.is_alive())


@pytest.mark.parametrize("behave", [silent, dripping, not_http, other_json])
def test_a_service_that_gives_no_answer_costs_only_the_timeout(behave):
    with impostor(behave) as url:
        with Client(url, snapshot=FILE, timeout_s=0.1) as client:
            assert client.lookup(1, 1, 1).source == "measured"
            found = client.lookup(3, 5, 7, wait=True)
            assert found.source == "fallback"
            assert found.tiling
        with Client(url, soc=SOC.name, timeout_s=0.1) as client:
            assert client.lookup(1, 1, 1) == Answer("catlass", None, "fallback")


def test_a_client_that_starts_before_its_private_service_catches_up(database):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with Client(url, soc="910b3", token=TOKEN, refresh_s=0.05) as client:
        assert client.lookup(2048, 2048, 2048).tiling is None
        with serving(database, port, private=True):
            wait_for(lambda: client.lookup(2048, 2048, 2048).source == "measured")
            with pytest.raises(ValueError, match="private"):
                Client(url, soc="910b3", timeout_s=100)
        assert client.lookup(2048, 2048, 2048).source == "measured"

import json
import re
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.support.processes import TOKEN, wait_for
from tests.support.service import metric, serving

pytestmark = pytest.mark.slow

MISS = "/v1/tiling?soc=910b3&m=5&n=6&k=7&kernel=catlass.basic"


def children(pid):
    return [
        child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
    ]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_made_token_is_shown_once_and_nothing_outlives_a_killed_service(cli):
    log = cli.folder / "process.log"
    with cli.background("serve", "--port", 0) as process:
        link = wait_for(
            lambda: re.search(r"(http://127\.0\.0\.1:\d+)/signin\?token=(\S+)\n", log.read_text())
        )
        with httpx.Client(base_url=link[1], timeout=60, trust_env=False) as http:
            assert http.get(link[0].strip()).cookies
            assert http.post("/v1/campaigns/1/cancel").status_code == 401
            assert (
                http.post(
                    "/v1/campaigns/1/cancel", headers={"Authorization": f"Bearer {link[2]}"}
                ).status_code
                == 404
            )
            assert http.get(MISS).is_success
        workers = children(process.pid)
    assert workers
    wait_for(lambda: all(map(has_ended, workers)))
    assert log.read_text().count(link[2]) == 1


def test_tuned_tilings_are_served_a_given_token_is_never_shown_and_a_stop_is_clean(cli):
    (tuned,) = cli.json("tune", "1024x576x6144", "--soc", "910b3", "--runner", "model")
    log = cli.folder / "process.log"
    with cli.background("serve", "--port", 0, "--json", TILEWRIGHT_TOKEN=TOKEN) as process:
        url = json.loads(wait_for(lambda: log.read_text().endswith("\n") and log.read_text()))["url"]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
            served = http.get("/v1/tiling?soc=910b3&m=1024&n=576&k=6144").json()
            assert metric(http, "misses_solved") == 0
            assert http.get(MISS).is_success
            with ThreadPoolExecutor() as pool:
                problems = [{"m": m, "n": 4096, "k": 4096} for m in range(1, 1001)]
                long = pool.submit(
                    http.post, "/v1/tilings/batch", json={"soc": "910b3", "problems": problems}
                )
                wait_for(lambda: metric(http, "miss_queue"))
                process.send_signal(signal.SIGTERM)
                assert long.result().json()["results"][-1]["error"]["message"] == "the service is stopping"
        process.wait()
    assert served.items() <= tuned.items()
    assert json.loads(log.read_text()) == {"url": url, "signin": None}


def test_a_taken_port_and_a_bad_setting_get_one_line_each(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli("serve", "--port", port, code=2)
    assert done.stderr == f"error: port: cannot listen on 127.0.0.1:{port}: Address already in use\n"
    (line,) = cli("serve", "--port", 0, code=2, TILEWRIGHT_MISS_QUEUE="deep").stderr.splitlines()
    assert line.startswith("error: TILEWRIGHT_MISS_QUEUE: ")


def test_the_openapi_page_needs_no_other_host(db):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with serving(db) as http, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        base, outside = str(http.base_url), []

        def refuse(route):
            outside.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(base), refuse)
        page.goto(str(http.base_url.join("/docs")))
        page.get_by_text("Get Snapshot").wait_for()
    assert not outside

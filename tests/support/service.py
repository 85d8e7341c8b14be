"""The real service on a loopback port, in a thread of the test's own process."""

import threading
from contextlib import contextmanager

import httpx
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from api.http import server
from api.http.settings import Settings
from api.service.app import create_app
from tests.support.processes import TOKEN


@contextmanager
def serving(db, port=0, **settings):
    """Gives an HTTP client."""
    app = create_app(db, TOKEN, Settings(**{"private": False} | settings))
    running = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    with server.listen("127.0.0.1", port) as listener:
        thread = threading.Thread(target=running.run, args=([listener.dup()],), daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=server.url_of(listener), timeout=120, trust_env=False) as http:
                http.get("/healthz").raise_for_status()
                yield http
        finally:
            running.should_exit = True
            thread.join()


def metric(http, name, **labels):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return next(s.value for s in samples if s.name == f"tilewright_{name}" and s.labels == labels)


def demanded(http):
    """Calls by M."""
    return {item["problem"]["m"]: item["calls"] for item in http.get("/v1/demand?limit=1000").json()["items"]}

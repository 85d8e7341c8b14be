"""One client of an LLM server, for `benchmarks.ranges`: it asks for every layer at every M."""

import json
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tilewright_client import Client

SOC = "Ascend910B3"
LAST_M = 512
_BATCH = 1000
_POLL_S = 0.1
_PATIENCE_S = 120

Shapes = list[tuple[int, int, int]]
Outcome = tuple[int, float]
"""How many lookups were left with no answer, and the seconds until the first snapshot came."""


def _with_client(url: str, shapes: Shapes, wait: bool) -> Outcome:
    start = time.monotonic()
    with Client(url, soc=SOC, timeout_s=_PATIENCE_S) as client:
        snapshot_s = time.monotonic() - start
        while True:
            shapes = [s for s in shapes if client.lookup(*s, trans_b=True, wait=wait).source == "fallback"]
            if wait or not shapes or time.monotonic() > start + _PATIENCE_S:
                return len(shapes), snapshot_s
            time.sleep(_POLL_S)


def _in_batches(url: str, shapes: Shapes) -> Outcome:
    connection, unanswered = HTTPConnection(urlsplit(url).netloc), 0
    for start in range(0, len(shapes), _BATCH):
        problems = [{"m": m, "n": n, "k": k, "trans_b": True} for m, n, k in shapes[start : start + _BATCH]]
        body = json.dumps({"soc": SOC, "problems": problems})
        connection.request("POST", "/v1/tilings/batch", body, {"Content-Type": "application/json"})
        unanswered += sum("error" in result for result in json.load(connection.getresponse())["results"])
    return unanswered, 0


def _one_by_one(url: str, shapes: Shapes) -> Outcome:
    connection, unanswered = HTTPConnection(urlsplit(url).netloc), 0
    for m, n, k in shapes:
        connection.request("GET", f"/v1/tiling?soc={SOC}&m={m}&n={n}&k={k}&trans_b=true")
        reply = connection.getresponse()
        reply.read()
        unanswered += reply.status != 200
    return unanswered, 0


MANNERS: dict[str, Callable[[str, Shapes], Outcome]] = {
    "waiting": lambda url, shapes: _with_client(url, shapes, wait=True),
    "polling": lambda url, shapes: _with_client(url, shapes, wait=False),
    "HTTP batches": _in_batches,
    "a GET for each": _one_by_one,
}


def main(url: str, manner: str, layers: str) -> None:
    """Say with an empty line that it is ready, and start when its input ends."""
    shapes = [(m, n, k) for m in range(1, LAST_M + 1) for n, k in json.loads(layers)]
    print(flush=True)
    sys.stdin.read()
    start = time.process_time()
    unanswered, snapshot_s = MANNERS[manner](url, shapes)
    cpu_s = time.process_time() - start
    print(json.dumps({"unanswered": unanswered, "snapshot_s": snapshot_s, "cpu_s": cpu_s}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

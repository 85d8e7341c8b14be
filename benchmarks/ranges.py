"""Ranges of M: what they lose, how soon a fleet of clients has them, and the cost of looking up a new M."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np

from benchmarks.header import LAYERS
from benchmarks.peer import peer_pick_s
from benchmarks.ranges_client import LAST_M, MANNERS
from benchmarks.service_load import Server, running
from db import Database
from search_spaces import Problem, get_soc, kernels_named, targets_for
from tilewright.cli.output import print_table
from tilewright_client import Client
from tuner.answers import Resolver
from tuner.answers.layers import Layer
from tuner.answers.ranges import SPANS, span_of

SOC = get_soc("Ascend910B3")
CLIENTS = 8
SAMPLES_PER_LAYER = 60
Row = tuple[str, str, str]


def loss_rows(kernel: str) -> list[Row]:
    """Half of the Ms are even up to 512, and half even on a log scale up to 32,768."""
    random, resolver, losses = np.random.default_rng(0), Resolver(), []
    model, covering_s = resolver.models.for_soc(SOC), 0.0
    model.warm_up()
    for n, k in LAYERS:
        problem, start = Problem(1, n, k, trans_b=True), time.process_time()
        layer = Layer.of(resolver, SOC, kernels_named(kernel), problem, "cold")
        spans = {span: layer.answers(span) for span in SPANS}
        covering_s += time.process_time() - start
        half = SAMPLES_PER_LAYER // 2
        for m in map(int, [*random.integers(1, LAST_M + 1, half), *2 ** random.uniform(0, 15, half)]):
            answer = spans[span_of(m)].answer(replace(problem, m=m))
            assert answer and answer.tiling
            best = resolver.resolve(targets_for(SOC, kernel, answer.target.problem))
            losses.append(max(0, model.predict_one(answer.target, answer.tiling) / best.time_us - 1))
    figure = f"{np.mean(losses):.2%}, {np.quantile(losses, 0.99):.2%}, {max(losses):.2%}"
    return [
        (f"{kernel}: loss at {len(losses)} Ms; mean, 99th percentile, worst", figure, "0.5%, 3%"),
        (f"{kernel}: processor time to cover a layer", f"{covering_s / len(LAYERS):.2f} s", ""),
    ]


def sweep_rows(server: Server, manner: str) -> list[Row]:
    """Time the whole pattern from the clients' start, on a service that has seen none of it."""
    command = [sys.executable, "-m", "benchmarks.ranges_client", server.url, manner, json.dumps(LAYERS)]
    with ExitStack() as stack:
        clients = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            for _ in range(CLIENTS)
        ]
        for client in clients:
            assert client.stdout
            client.stdout.readline()
        start, start_cpu_s = time.monotonic(), server.cpu_s()
        for client in clients:
            assert client.stdin
            client.stdin.close()
        reports = [json.loads(client.stdout.readline()) for client in clients if client.stdout]
        taken_s, cpu_s = time.monotonic() - start, server.cpu_s() - start_cpu_s
    metrics = httpx.get(f"{server.url}/metrics", trust_env=False).text
    [busy] = re.findall(r'tilewright_lookups_total{outcome="busy"} (\S+)', metrics)
    unanswered, clients_cpu_s = (sum(report[name] for report in reports) for name in ("unanswered", "cpu_s"))
    rows = [
        (
            f"{CLIENTS} clients, {len(LAYERS)} layers, every M to {LAST_M}: {manner}",
            f"{taken_s:.1f} s",
            "5 s",
        ),
        ("  Processor time of the service, and of the clients", f"{cpu_s:.1f} s, {clients_cpu_s:.1f} s", ""),
        ("  Replies of 429, and lookups left with no answer", f"{float(busy):.0f}, {unanswered}", "0, 0"),
    ]
    if first_s := max(report["snapshot_s"] for report in reports):
        rows.append(("  The longest wait for the first snapshot", f"{first_s:.1f} s", ""))
    return rows


def new_m_rows(url: str) -> list[Row]:
    ratios = []
    for _ in range(5):
        with Client(url, soc=SOC.name, timeout_s=120) as client:
            for m in (1, 2):
                for n, k in LAYERS:
                    client.lookup(m, n, k, trans_b=True, wait=True)
        asked = [(m, n, k) for m in range(3, LAST_M + 1) for n, k in LAYERS]
        start = time.thread_time()
        found = [client.lookup(m, n, k, trans_b=True) for m, n, k in asked]
        own_s = (time.thread_time() - start) / len(asked)
        assert {answer.source for answer in found} == {"range"}
        ratios.append((peer_pick_s(asked[::25]) / own_s, own_s))
    ratio, own_s = sorted(ratios)[len(ratios) // 2]
    return [
        (
            "nvidia-matmul-heuristics' pick over a lookup of a new M",
            f"{ratio:.0f} ({own_s * 1e6:.1f} us)",
            "20",
        )
    ]


@contextmanager
def new_service() -> Iterator[Server]:
    """Give a service with an empty database, once its model is loaded."""
    with tempfile.TemporaryDirectory() as name:
        location = Path(name, "empty.db")
        Database(location).close()
        with running(Path(name), ["tilewright", "serve", "--json", "--port=0", f"--db={location}"]) as server:
            first = f"{server.url}/v1/tiling?soc={SOC.name}&m=1&n=1&k=1"
            httpx.get(first, timeout=120, trust_env=False).raise_for_status()
            yield server


def figures() -> Iterator[Row]:
    yield from loss_rows("catlass.basic") + loss_rows("catlass")
    for manner in MANNERS:
        with new_service() as server:
            yield from sweep_rows(server, manner)
    with new_service() as server:
        yield from new_m_rows(server.url)


def main() -> None:
    rows = []
    for row in figures():
        print(*row[:2], sep=": ", file=sys.stderr)
        rows.append(row)
    print_table(("Ranges of M", ">Figure", "Target"), rows)


if __name__ == "__main__":
    main()

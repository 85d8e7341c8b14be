"""Ranges of M: what they lose, how soon a fleet of clients has them, and the cost of looking up a new M."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np

from benchmarks.header import LAYERS
from benchmarks.peer import peer_pick_s
from benchmarks.service_load import Server, running
from search_spaces import Problem, get_soc, kernels_named, targets_for
from tilewright.cli.output import print_table
from tilewright_client import Client
from tuner.answers import Resolver
from tuner.answers.layers import Layer
from tuner.answers.ranges import SPANS, span_of

SOC = get_soc("Ascend910B3")
CLIENTS = 8
LAST_M = 512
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


def sweep(url: str) -> None:
    """Be one client of an LLM server: ask for every layer at every M, and wait for each answer."""
    print(flush=True)
    sys.stdin.readline()
    with Client(url, soc=SOC.name) as client:
        found = (
            client.lookup(m, n, k, trans_b=True, wait=True) for m in range(1, LAST_M + 1) for n, k in LAYERS
        )
        print(json.dumps(Counter(answer.source for answer in found)), flush=True)


def sweep_rows(url: str) -> list[Row]:
    command = [sys.executable, "-c", f"from benchmarks.ranges import sweep; sweep({url!r})"]
    clients = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(CLIENTS)
    ]
    for client in clients:
        assert client.stdout
        client.stdout.readline()
    start = time.monotonic()
    for client in clients:
        assert client.stdin
        client.stdin.close()
    sources = sum((Counter(json.loads(c.stdout.readline())) for c in clients if c.stdout), Counter())
    taken_s = time.monotonic() - start
    for client in clients:
        client.wait()
    return [
        (f"{CLIENTS} new clients, {len(LAYERS)} layers, every M to {LAST_M}", f"{taken_s:.1f} s", "5 s"),
        ("Of those lookups, left with a fallback", f"{sources['fallback']} of {sources.total():,}", "0"),
    ]


def new_m_rows(url: str) -> list[Row]:
    ratios = []
    for _ in range(5):
        with Client(url, soc=SOC.name) as client:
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


def _service(folder: Path) -> AbstractContextManager[Server]:
    return running(folder, ["tilewright", "serve", "--json", "--port=0", f"--db={folder / 'empty.db'}"])


def main() -> None:
    rows = loss_rows("catlass.basic") + loss_rows("catlass")
    with tempfile.TemporaryDirectory() as folder, _service(Path(folder)) as server:
        rows += sweep_rows(server.url)
        metrics = httpx.get(f"{server.url}/metrics", trust_env=False).text
        [busy] = re.findall(r'tilewright_lookups_total{outcome="busy"} (\S+)', metrics)
        rows.append(("Replies of 429", f"{float(busy):.0f}", "0"))
        rows += new_m_rows(server.url)
    print_table(("Ranges of M", ">Figure", "Target"), rows)


if __name__ == "__main__":
    main()

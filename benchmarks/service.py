"""The speed and the memory of lookups, with 100,000 stored answers: `python -m benchmarks.service`.

It needs Linux and `wrk`, and takes some minutes. The stored times are made up: nothing here depends on them.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import httpx
from rich.console import Console
from rich.table import Table

from api.http.settings import Settings
from benchmarks.service_load import Server, finish, running
from db import Answer, Database, answers, demand
from search_spaces import KERNELS, Problem, Target, get_soc
from tuner.answers.prediction import predicted_answer
from tuner.answers.resolve import lookup
from tuner.cost_model import CostModel

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "clients" / "python"))
from tilewright_client import Client

SOC, BASIC, MODEL = get_soc("Ascend910B3"), KERNELS["catlass.basic"], CostModel()
STORED, HOT, ROUNDS, SECONDS = 100_000, 1000, 5, 3
LAYERS = ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336))
MISS = "/v1/tiling?soc=Ascend910B3&kernel=catlass.basic&dtype=bf16&trans_b=true&m=100&n=%d&k=%d"
"""Each is of a new layer. Further Ms of one layer would be answered from its ranges."""
FULL_DB = "full.db"
Figure = tuple[str, str, str, str]
"""What, the figure, its target, and what it was made from."""


def target_of(m: int, n: int, k: int) -> Target:
    return Target(SOC, BASIC, Problem(m, n, k, dtype="bf16", trans_b=True))


def fill(db: Database) -> list[Answer]:
    """Half measured and half predicted, over thousands of distinct legal tilings; in random order."""
    tilings = list(next(BASIC.candidates(Problem(4096, 4096, 4096), SOC)))
    stored = [
        Answer(
            target_of(m, *layer),
            random.choice(tilings),
            "measured" if m % 2 else "model",
            m / 7,
            m / 6,
            model=MODEL.version,
        )
        for m in range(1, STORED // len(LAYERS) + 1)
        for layer in LAYERS
    ]
    with db.write() as connection:
        answers.save(connection, stored)
    return random.sample(stored, len(stored))


def path_of(answer: Answer) -> str:
    p = answer.target.problem
    kernel = "" if answer.source == "measured" else "&kernel=catlass.basic"
    return f"/v1/tiling?soc=Ascend910B3&m={p.m}&n={p.n}&k={p.k}&dtype=bf16&trans_b=true{kernel}"


def paths_file(folder: Path, stored: Sequence[Answer]) -> Path:
    path = folder / f"{len(stored)}.paths"
    path.write_text("\n".join(map(path_of, stored)))
    return path


def _rates(server: Server, paths: Path, start: float) -> tuple[float, float]:
    """Give the hits for each second, and for each second of the server's processor time."""
    before_s = server.cpu_s()
    load = server.hits(paths, SECONDS, start)
    return load.per_second, load.requests / (server.cpu_s() - before_s)


def hit_rates(service: Server, stored: Sequence[Answer]) -> Iterator[Figure]:
    with running(service.folder, ["benchmarks.service_load", json.dumps(stored[0].to_json())]) as bare:
        for title, count in ((f"{HOT:,} problems again and again", HOT), ("each problem in turn", STORED)):
            paths = paths_file(service.folder, stored[:count])
            rounds = [
                [*_rates(service, paths, turn / ROUNDS), *_rates(bare, paths, turn / ROUNDS)]
                for turn in range(ROUNDS)
            ]
            ours, ours_by_cpu, theirs, theirs_by_cpu = map(median, zip(*rounds, strict=True))
            detail = f"{ours:,.0f} and {theirs:,.0f} a second; {ours_by_cpu / theirs_by_cpu:.2f} by CPU time"
            yield f"HTTP hits over ready bytes, {title}", f"{ours / theirs:.2f}", "0.85 or more", detail


def tail_under_misses(service: Server, stored: Sequence[Answer]) -> Figure:
    paths, alone, beside, solved = paths_file(service.folder, stored[:HOT]), [], [], 0
    for turn in range(ROUNDS):
        alone.append(service.hits(paths, SECONDS).p99_us)
        misses = service.start_misses(MISS, 4_000_000 + 10_000 * turn, 8, SECONDS + 1)
        beside.append(service.hits(paths, SECONDS).p99_us)
        solved += finish(misses).requests
    detail = f"{median(beside):,} and {median(alone):,} us; {solved:,} misses answered"
    return (
        "99th percentile of hits, beside misses over alone",
        f"{median(beside) / median(alone):.2f}x",
        "under 3x",
        detail,
    )


def flood(service: Server, count: int) -> Figure:
    """Most of a flood gets a 429, so slower misses follow it until the cache is full."""
    settings = Settings.from_environment()
    sent, refused, peak_mb, first = 0, 0, 0.0, 0
    while sent < count or service.gauge("miss_cache") < settings.miss_cache:
        connections = settings.miss_queue + 32 if sent < count else min(8, settings.miss_queue)
        load = finish(service.start_misses(MISS, first, connections, 10))
        # In the flood itself, every request that was let in can still be waiting when the round ends.
        if sent >= count and load.requests == load.failures:
            sys.exit("the service answered no miss for ten seconds")
        sent, refused, first = sent + load.requests, refused + load.failures, first + load.requests + 100
        peak_mb = max(peak_mb, service.memory_mb())
    with Database(service.folder / FULL_DB) as db, db.read() as connection:
        wanted = len(demand.most_at_stake(connection, limit=sent))
    detail = (
        f"{sent - refused:,} answered, {refused:,} got 429; "
        f"cache {service.gauge('miss_cache'):,.0f} of {settings.miss_cache:,}; "
        f"demand {wanted:,} of {demand.MAX_ROWS:,}"
    )
    return f"Memory through {sent:,} distinct misses", f"{peak_mb:.0f} MB", "under 500 MB", detail


def client_hits(service: Server, stored: Sequence[Answer]) -> Iterator[Figure]:
    shapes = [(a.target.problem.m, a.target.problem.n, a.target.problem.k) for a in stored]
    table = {(*shape, "bf16", False, True): answer for shape, answer in zip(shapes, stored, strict=True)}

    def plain(
        m: int, n: int, k: int, dtype: str = "fp16", trans_a: bool = False, trans_b: bool = False
    ) -> Answer:
        return table[m, n, k, dtype, trans_a, trans_b]

    def call_ns(find: Callable[..., Any], asked: Sequence[tuple[int, int, int]]) -> float:
        started = time.thread_time_ns()
        for m, n, k in asked:
            find(m, n, k, dtype="bf16", trans_b=True)
        return (time.thread_time_ns() - started) / len(asked)

    with Client(service.url, soc=SOC.name, kernel=BASIC.name, timeout_s=120) as client:
        if any(
            client.lookup(*shape, "bf16", trans_b=True).tiling != a.tiling
            for shape, a in zip(shapes, stored, strict=True)
        ):
            sys.exit("the client did not give the stored tilings")
        for title, asked in (
            (f"{HOT:,} problems again and again", shapes[:HOT] * 100),
            ("each problem in turn", shapes),
        ):
            pairs = [(call_ns(client.lookup, asked), call_ns(plain, asked)) for _ in range(3 * ROUNDS)]
            ours, theirs = map(median, zip(*pairs, strict=True))
            yield (
                f"Client hit over a tuple and a dict, {title}",
                f"{ours / theirs:.2f}x",
                "under 2x",
                f"{ours:.0f} and {theirs:.0f} ns",
            )


def unstored_loss(db: Database) -> Figure:
    """The model's best at each power of two stands in for a measured winner."""
    tuned = [predicted_answer(MODEL, target_of(2**power, *layer)) for layer in LAYERS for power in range(14)]
    with db.write() as connection:
        answers.save(connection, [Answer(a.target, a.tiling, "measured", a.time_us, None) for a in tuned])
    sizes = {round(2 ** random.uniform(1, 13)) for _ in range(60)} - {2**power for power in range(14)}
    found = [lookup(db, [target_of(m, *layer)]) for m in sorted(sizes) for layer in LAYERS]
    loss = fmean(answer.time_us / predicted_answer(MODEL, answer.target).time_us - 1 for answer in found)
    detail = f"{sum(answer.source == 'neighbour' for answer in found)} of {len(found)} from a neighbour"
    return "An M that is not stored, over the model's best (predicted)", f"{loss:.2%}", "under 2%", detail


def figures(folder: Path, misses: int) -> Iterator[Figure]:
    with Database(folder / FULL_DB) as db:
        stored = fill(db)
    with running(folder, ["tilewright", "serve", "--port", "0", "--json", "--db", db.name]) as service:
        httpx.get(service.url + MISS % (5000, 5000), timeout=120, trust_env=False).raise_for_status()
        yield (
            f"Memory with {STORED:,} answers",
            f"{service.memory_mb():.0f} MB",
            "under 500 MB",
            "all processes",
        )
        yield from hit_rates(service, stored)
        yield tail_under_misses(service, stored)
        yield from client_hits(service, stored)
        yield flood(service, misses)
    with Database(folder / "sparse.db") as db:
        yield unstored_loss(db)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", type=int, default=1_000_000, help="how many distinct misses to send")
    misses = parser.parse_args().misses
    if not shutil.which("wrk"):
        sys.exit("Skipped: the load generator `wrk` is not installed.")
    random.seed(0)
    table = Table("", "Figure", "Target", "From")
    with tempfile.TemporaryDirectory() as folder:
        for figure in figures(Path(folder), misses):
            print(*figure, sep="; ", file=sys.stderr)
            table.add_row(*figure)
    Console(width=160).print(table)


if __name__ == "__main__":
    main()

"""The table page over 1,000 and 100,000 answers, and the problem page over few and very many tiles.

The answers are made up: only their number and their spread matter here. The table's times are the CPU time
of a whole request, with the service in this process. A problem page also uses the model's process, so its
times are by the clock.
"""

import random
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import rich
from fastapi.testclient import TestClient
from rich.table import Table

from api.dashboard.answer_table import LiveAnswerTable
from api.service.app import create_app
from db import Answer, Database, answers, usage, workloads
from db.answers import Source
from search_spaces import Problem, Target, get_kernel, get_soc
from tuner.cost_model import CostModel

FEW, MANY = 1_000, 100_000
TARGET = 2.0
_REPEATS = 31
_MODEL = CostModel()
_SOC = get_soc("Ascend910B3")
_KERNELS = [get_kernel(name) for name in ("catlass.basic", "catlass.optimized")]
_VIEWS = {
    "first page": "/",
    "sorted by gain": "/?sort=-gain",
    "sorted by calls, mostly ties": "/?sort=calls",
    "filtered": "/?soc=Ascend910B3&kernel=catlass&dtype=fp16&source=predicted&shape=1-4096x*x*",
    "last page, by shape": "/?sort=shape&page=2000",
}


@dataclass(frozen=True)
class Site:
    db: Database
    client: TestClient

    def page_ms(self, path: str, clock: Callable[[], float] = time.process_time) -> float:
        started = clock()
        self.client.get(path).raise_for_status()
        return 1e3 * (clock() - started)

    def after_a_write_ms(self, rng: random.Random) -> float:
        with self.db.write() as connection:
            answers.save(connection, [_answer(rng)])
        return self.page_ms("/")


def _answer(rng: random.Random) -> Answer:
    m, n, k = (round(2 ** rng.uniform(low, 15)) for low in (0, 6, 6))
    problem = Problem(m, n, k, dtype=rng.choice(["fp16", "bf16"]), trans_b=rng.random() < 0.5)
    target = Target(_SOC, rng.choice(_KERNELS), problem)
    time_us = 3 + max(_SOC.peak_us(problem), _SOC.memory_us(problem)) * rng.uniform(1.05, 2.5)
    source: Source = "measured" if rng.random() < 0.3 else "model"
    return Answer(target, target.stock(), source, time_us, time_us * rng.uniform(1, 2), model=_MODEL.version)


@contextmanager
def _site(folder: Path, count: int) -> Iterator[Site]:
    """One answer to a problem, which gives the most rows that so many answers can."""
    rng, made = random.Random(count), dict[Problem, Answer]()
    while len(made) < count:
        answer = _answer(rng)
        made[answer.target.problem] = answer
    with Database(folder / f"{count}.db") as db:
        with db.write() as connection:
            answers.save(connection, list(made.values()))
            used = {problem: usage.Usage(rng.randint(1, 4096)) for problem in list(made)[::20]}
            workloads.save(connection, _SOC, workloads.WorkloadName("benchmark"), used)
        made.clear()
        with TestClient(create_app(db, "benchmark")) as client:
            yield Site(db, client)


def _medians(*timers: Callable[[], float], repeats: int = _REPEATS) -> list[float]:
    """Taken in turns, so that a busy moment of the machine falls on all alike."""
    rounds = [[timer() for timer in timers] for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _start_up(db: Database) -> str:
    started = time.process_time()
    LiveAnswerTable(db).current()
    seconds = time.process_time() - started
    tracemalloc.start()
    answer_table = LiveAnswerTable(db).current()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (
        f"At start-up the dashboard reads {len(answer_table):,} answers in {seconds:.1f} s, "
        f"and holds them in {held / 1e6:.0f} MB ({peak / 1e6:.0f} MB at the peak)."
    )


def main() -> None:
    table = Table("Table page", f"{FEW:,} answers", f"{MANY:,} answers", "Ratio", "Target")
    tiles = Table("Problem page", "Tiles of 128x256", "Time")
    with TemporaryDirectory() as folder, _site(Path(folder), FEW) as few, _site(Path(folder), MANY) as many:
        start_up = _start_up(many.db)
        cases = {name: partial(Site.page_ms, path=path) for name, path in _VIEWS.items()}
        cases["first page after a write"] = partial(Site.after_a_write_ms, rng=random.Random(0))
        for name, case in cases.items():
            few_ms, many_ms = _medians(partial(case, few), partial(case, many))
            table.add_row(
                name, f"{few_ms:.1f} ms", f"{many_ms:.1f} ms", f"{many_ms / few_ms:.2f}", f"≤ {TARGET}"
            )
        for side in (2**12, 2**18, 2**24):
            path = f"/problem?soc={_SOC.name}&kernel=catlass.basic&shape={side}x{side}x4096"
            (page_ms,) = _medians(partial(few.page_ms, path, time.perf_counter), repeats=3)
            tiles.add_row(f"{side}x{side}x4096", f"{side * side // (128 * 256):,}", f"{page_ms:.0f} ms")
        rich.print(table, start_up, tiles)


if __name__ == "__main__":
    main()

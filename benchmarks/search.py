"""How near a small budget gets to the best of recorded timings: `python -m benchmarks.search`.

Each figure is the best recorded time over the best that was found, as a geometric mean over problems and
then a mean over seeds. The times come from devices, and no prior was fitted on the problem that it guides.
On MatMulV3, `tune` spends one trial on CANN's own tiling, whose time is not scored, so it tries one tiling
fewer than the baselines.
"""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean, median

import numpy as np
from rich.console import Console
from rich.table import Table as Printed
from threadpoolctl import threadpool_limits

from benchmarks.held_out import held_out_models
from benchmarks.reference import read_samples, shared_folder
from benchmarks.search_baselines import blind_search, random_search, tpe_search
from db import Database, measurements
from search_spaces import Table, Target
from search_spaces.table import Floats
from tuner.answers.evidence import Key, key_of
from tuner.cost_model import CostModel
from tuner.runners import Runner
from tuner.runners.replay import ReplayRunner
from tuner.search import Budget, tune_problem

SEEDS = 20


@dataclass(frozen=True)
class Space:
    table: Table
    times: Floats
    target: Target | None = None


Search = Callable[[Space, int, int], float]
"""The least time found, from a space, a number of trials and a seed."""


def recorded_spaces(path: Path, least_tilings: int) -> list[Space]:
    times: dict[Target, dict[Key, list[float]]] = defaultdict(lambda: defaultdict(list))
    for sample in read_samples(path):
        times[sample.target][key_of(sample.tiling)].append(sample.time_us)
    return [
        Space(Table.of([dict(key or ()) for key in rows]), np.array([*map(median, rows.values())]), target)
        for target, rows in times.items()
        if len(rows) >= least_tilings
    ]


def gpu_space(path: Path) -> Space:
    rows = np.genfromtxt(path, delimiter=",", names=True)
    return Space(
        Table({name: rows[name] for name in rows.dtype.names or () if name != "time_ms"}), rows["time_ms"]
    )


class Guided:
    """The searches that have a model."""

    def __init__(self, shared: Path, folder: Path) -> None:
        self._models = held_out_models(shared)
        self._empty = folder / "empty.db"
        Database(self._empty).close()

    def tune(self, runner: Runner, space: Space, trials: int, seed: int) -> float:
        """As `tune --replay` runs it, on an empty database."""
        target, model = self._problem(space)
        with Database(shutil.copy(self._empty, self._empty.with_name("run.db"))) as db:
            tune_problem(db, model, runner, [target], Budget(trials, seed))
            with db.read() as connection:
                tried = [row.tiling for row in measurements.of_target(connection, target)]
        return float(space.times[[tiling in tried for tiling in space.table]].min())

    def top(self, space: Space, trials: int, seed: int) -> float:
        """The model's first picks. Many predictions tie, so the seed orders those."""
        target, model = self._problem(space)
        order = np.lexsort(
            [np.random.default_rng(seed).random(len(space.table)), model.predict(target, space.table)]
        )
        return float(space.times[order[:trials]].min())

    def _problem(self, space: Space) -> tuple[Target, CostModel]:
        assert space.target is not None
        return space.target, self._models[space.target.soc.name, space.target.problem.key]


def plain(search: Callable[[Table, Floats, int, int], float]) -> Search:
    return lambda space, trials, seed: search(space.table, space.times, trials, seed)


def efficiency(search: Search, spaces: Sequence[Space], trials: int) -> float:
    return fmean(
        geometric_mean(space.times.min() / search(space, trials, seed) for space in spaces)
        for seed in range(SEEDS)
    )


def rows(shared: Path, guided: Guided) -> Iterator[list[str]]:
    def row(name: str, spaces: list[Space], trials: int, ours: Search, target: str) -> list[str]:
        searches = [plain(random_search), plain(tpe_search), guided.top if spaces[0].target else None, ours]
        figures = [f"{efficiency(search, spaces, trials):.4f}" if search else "" for search in searches]
        return [name, str(trials), *figures, target]

    catlass, cann = (shared / "measurements" / name for name in ("catlass.csv", "cann_matmul.csv"))
    sweep, problems = recorded_spaces(catlass, 100), recorded_spaces(cann, 20)
    name = f"int8 sweep, {len(sweep[0].table)} tilings"
    yield row(name, sweep, 16, partial(guided.tune, ReplayRunner(catlass)), "0.975")
    name = f"MatMulV3, {len(problems)} problems"
    yield row(name, problems, 4, partial(guided.tune, ReplayRunner(cann)), "0.995, and the model's")
    for path in sorted((shared / "search").glob("*.csv")):
        yield row(f"{path.stem}, no prior", [gpu_space(path)], 100, plain(blind_search), "0.95")


def main() -> None:
    shared = shared_folder()
    headings = ("Space", "Trials", "Random", "TPE", "Model's top", "Tilewright", "Target")
    printed = Printed(*headings, title=f"Best recorded time over best found, mean of {SEEDS} seeds")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for cells in rows(shared, Guided(shared, Path(folder))):
            printed.add_row(*cells)
    Console(width=120).print(printed)


if __name__ == "__main__":
    main()

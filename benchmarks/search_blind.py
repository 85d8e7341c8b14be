"""The search with no model, beside Kernel Tuner's: `python -m benchmarks.search_blind [SEEDS]`.

The CPU example's whole space is timed on three shapes, once for each host, and replayed with the two GPU
spaces in `../shared/search`. Each figure is the best time of the space over the best that was found, as a
mean over seeds. Kernel Tuner runs in its own simulation mode, with its default options.
"""

import json
import os
import random
import resource
import socket
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
from kernel_tuner import tune_kernel
from rich.console import Console
from rich.table import Table as Printed
from threadpoolctl import threadpool_limits

from benchmarks.reference import shared_folder
from benchmarks.search import SEEDS, Space, gpu_space
from benchmarks.search_baselines import blind_trials
from search_spaces import Problem, Table, Target, get_soc
from search_spaces.kernels.user import KernelFile, read_kernel_file
from search_spaces.kernels.user.measure import filled
from search_spaces.table import Floats
from tuner.answers.evidence import key_of
from tuner.runners.command import CommandRunner
from tuner.runners.command.execution import execute
from tuner.search.other_shapes import relative_times

EXAMPLE = Path(__file__).parent.parent / "examples" / "cpu" / "gemm.toml"
SHAPES = ("256x256x256", "24x768x512", "512x40x768")
OUR_TRIALS, THEIR_TRIALS, FEW_TRIALS = 50, 100, 16
STRATEGIES = ("random_sample", "genetic_algorithm", "bayes_opt")
_PASSES = 3


def timed_space(file: KernelFile, shape: str) -> Space:
    """Time every tiling in several passes and keep its least time, since noise only ever adds."""
    target = Target(get_soc("cpu"), file.kernel, Problem.from_shape(shape))
    table = file.kernel.seeds(target.problem, target.soc)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewright", "benchmarks")
    path = cache / f"{socket.gethostname()}-{file.kernel.sources}-{file.kernel.legality_digest()}-{shape}.npy"
    if not path.exists():
        rows = {key_of(tiling): row for row, tiling in enumerate(table)}
        times = np.full(len(table), np.inf)
        with CommandRunner(file) as runner:
            for result in runner.measure(target, list(table) * _PASSES):
                assert result.time_us, result.detail
                row = rows[key_of(result.tiling)]
                times[row] = min(times[row], result.time_us)
        cache.mkdir(parents=True, exist_ok=True)
        np.save(path, times)
    return Space(table, np.load(path))


def kernel_tuner_share(space: Space, strategy: str, seeds: int) -> float:
    names, rows = list(space.table.columns), set(map(tuple, space.table.matrix().tolist()))
    values = {name: np.unique(column).tolist() for name, column in space.table.columns.items()}
    spent = dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0)
    recorded = {
        ",".join(map(str, tiling.values())): tiling | spent | {"time": recorded_time}
        for tiling, recorded_time in zip(space.table, space.times.tolist(), strict=True)
    }
    about = {"device_name": "recorded", "kernel_name": "gemm", "problem_size": 1, "objective": "time"}
    content = json.dumps(about | {"tune_params_keys": names, "tune_params": values, "cache": recorded})

    def is_recorded(tiling: dict[str, int]) -> bool:
        return tuple(tiling[name] for name in names) in rows

    shares = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for seed in range(seeds):
            cache = Path(folder, "cache.json")
            cache.write_text(content)
            random.seed(seed)
            np.random.seed(seed)
            results, _ = tune_kernel(
                *("gemm", "void gemm() {}", 1, [], values),
                restrictions=is_recorded,
                strategy=strategy,
                strategy_options={"max_fevals": THEIR_TRIALS},
                **{"cache": str(cache), "simulation_mode": True, "lang": "C", "quiet": True},
            )
            found = (each["time"] for each in results if each and isinstance(each.get("time"), float))
            shares.append(space.times.min() / min(found))
    return fmean(shares)


def our_share(space: Space, trials: int, seeds: int, teacher: Space | None = None) -> float:
    """With a `teacher`, that shape is searched first, and the search of this one knows its results."""
    shares = []
    for seed in range(seeds):
        prior = None
        if teacher:
            rows = blind_trials(teacher.table, teacher.times, OUR_TRIALS, seed)
            prior = relative_times(space.table, [(teacher.table.take(rows), teacher.times[rows])])
        found = space.times[blind_trials(space.table, space.times, trials, seed, prior)]
        shares.append(space.times.min() / found.min())
    return fmean(shares)


def choice_over_build(file: KernelFile, table: Table, times: Floats) -> tuple[float, float]:
    """Give the CPU seconds that choosing one trial takes, and that one build takes."""
    assert file.measure is not None
    start = time.process_time()
    blind_trials(table, times, OUR_TRIALS, 0)
    choice_s = (time.process_time() - start) / OUR_TRIALS
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        values = {**file.kernel.definition.stock, "dtype": "fp16", "out": Path(folder, "out")}
        assert execute(filled(file.measure.build, values), file.measure.folder, 600).exit_status == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return choice_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def rows(groups: list[dict[str, Space]], seeds: int) -> Iterator[list[str]]:
    """In each group, a space is taught by the one before it."""
    for group in groups:
        spaces = list(group.values())
        for place, (name, space) in enumerate(group.items()):
            theirs = [kernel_tuner_share(space, strategy, seeds) for strategy in STRATEGIES]
            ours = our_share(space, OUR_TRIALS, seeds)
            few = [our_share(space, FEW_TRIALS, seeds, teacher) for teacher in (None, spaces[place - 1])]
            verdict = "met" if ours >= max(theirs) else "missed"
            figures = [f"{share:.3f}" for share in (*theirs, ours, *few)]
            yield [name, str(len(space.table)), *figures[:4], verdict, *figures[4:]]


def main() -> None:
    seeds, file = int(sys.argv[1]) if sys.argv[1:] else SEEDS, read_kernel_file(EXAMPLE)
    gpus = {path.stem: gpu_space(path) for path in sorted((shared_folder() / "search").glob("*.csv"))}
    cpus = {f"CPU {shape}": timed_space(file, shape) for shape in SHAPES}
    theirs = (f"{name}, {THEIR_TRIALS}" for name in ("Random", "Genetic", "Bayesian"))
    ours = (f"Ours, {OUR_TRIALS}", "Target", f"Ours, {FEW_TRIALS}", f"Taught, {FEW_TRIALS}")
    printed = Printed(
        "Space", "Tilings", *theirs, *ours, title=f"Share of the optimum, mean of {seeds} seeds"
    )
    with threadpool_limits(1):
        for cells in rows([cpus, gpus], seeds):
            print(*cells, file=sys.stderr)
            printed.add_row(*cells)
        space = next(iter(cpus.values()))
        choice_s, build_s = choice_over_build(file, space.table, space.times)
    Console(width=150).print(printed)
    print(
        f"Choosing a trial takes {choice_s * 1e3:.1f} ms, and a build {build_s * 1e3:.0f} ms: "
        f"{choice_s / build_s:.3f} of it (target: under 0.1)."
    )


if __name__ == "__main__":
    main()

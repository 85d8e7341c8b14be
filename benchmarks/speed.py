"""How fast the model answers, what its quick search loses, and how `tune` scales. Needs Linux.

`python -m benchmarks.speed [FOLDER]`. With the folder of an earlier release, `tune` is timed there too.
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.peer import peer_pick_s
from search_spaces import KERNELS, Problem, Table, Target, get_soc, kernels_named
from tilewright.cli.output import print_table
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel, shortlist
from tuner.cost_model.optimum import best_tiling, compared_us
from tuner.runners.processes import usable_cores

SOC = get_soc("Ascend910B3")
TIMED_PROBLEMS, SEARCHED_PROBLEMS, FEW_PROBLEMS = 60, 500, 128
_ROUNDS = 3
_TARGETS = {"catlass": 120, "catlass.dynamic": 45}


def random_problems(count: int) -> list[Problem]:
    """Draw sides evenly on a log scale up to 16,384. In every other problem, N and K are multiples of 128."""
    rng, problems = random.Random(0), []
    for number in range(count):
        m, n, k = (round(2 ** rng.uniform(low, 14)) for low in (0, 7, 7))
        unit = 128 if number % 2 else 1
        problems.append(Problem(m, n // unit * unit, k // unit * unit, trans_b=rng.random() < 0.5))
    return problems


def targets_of(name: str, problem: Problem) -> list[Target]:
    return [
        Target(SOC, kernel, problem) for kernel in kernels_named(name) if not kernel.refusal(problem, SOC)
    ]


def answer_s(model: CostModel, name: str, problems: list[Problem]) -> float:
    """Give the mean CPU seconds for a kernel's answer, or for those of all kernels of a family."""
    start = time.process_time()
    for problem in problems:
        for target in targets_of(name, problem):
            predicted_answer(model, target)
    return (time.process_time() - start) / len(problems)


def print_speeds(model: CostModel, kernels: list[str]) -> None:
    problems, rows = random_problems(TIMED_PROBLEMS), []
    shapes = [(p.m, p.n, p.k) for p in problems]
    for name in ["catlass", *kernels]:
        rounds = [(answer_s(model, name, problems), peer_pick_s(shapes)) for _ in range(_ROUNDS)]
        own_s, peer_s = np.min(rounds, axis=0)
        rows.append([name, f"{own_s * 1e3:.2f}", f"{own_s / peer_s:.0f}", str(_TARGETS.get(name, 25))])
    print_table(["An answer for", ">CPU ms", ">Times the peer's pick", ">Target"], rows)


def print_losses(model: CostModel, kernels: list[str]) -> None:
    """Compare with the full search, which takes every row of every move under much wider beams."""
    losses, prices = [], []
    for number, problem in enumerate(random_problems(SEARCHED_PROBLEMS)):
        for target in targets_of(kernels[number % len(kernels)], problem):
            (tiling, time_us), (table, times) = best_tiling(model, target), shortlist(model, target)
            quick, full = compared_us(model, target, Table.of([tiling, table.row(0)]))
            losses.append(max(quick / full - 1, 0))
            prices.append(max(time_us / times.min() - 1, 0))
    print_table(
        [f"Loss on {len(losses)} problems, kernels in turn", ">Mean", ">99th", ">Worst"],
        [
            *(
                [name, *(f"{loss:.2%}" for loss in (np.mean(each), np.quantile(each, 0.99), max(each)))]
                for name, each in (
                    ("Against the full search", losses),
                    ("Against the least time, however odd the tiling", prices),
                )
            ),
            ["Target, for the first", "0.10%", "1.50%", "5.00%"],
        ],
    )


def resident_mb(pid: int) -> float:
    """Give the memory of a process and its descendants."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = [
            int(c) for file in Path(f"/proc/{pid}/task").glob("*/children") for c in file.read_text().split()
        ]
    except OSError:
        return 0
    return pages * 4096 / 1e6 + sum(map(resident_mb, children))


def tune(count: int, source: Path) -> list[str]:
    """Give seconds, CPU seconds and peak megabytes of the `tilewright tune` in a folder."""
    with TemporaryDirectory() as folder:
        workload = Path(folder, "workload.csv")
        shapes = [f"{p.m},{p.n},{p.k}" for p in random_problems(count)]
        workload.write_text("\n".join(["m,n,k", *shapes]), encoding="utf-8")
        line = ["tune", str(workload), "--soc", SOC.name, "--runner", "model", "--db", f"{folder}/t.db"]
        start, before, peak_mb = time.perf_counter(), os.times(), 0.0
        quiet, env = subprocess.DEVNULL, os.environ | {"PYTHONPATH": str(source)}
        command = [sys.executable, "-m", "tilewright", *line]
        with subprocess.Popen(command, stdout=quiet, stderr=quiet, cwd=source, env=env) as process:
            while process.poll() is None:
                peak_mb = max(peak_mb, resident_mb(process.pid))
                time.sleep(0.05)
    if process.returncode:
        sys.exit("tune failed")
    cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    return [f"{time.perf_counter() - start:.1f}", f"{cpu_s:.1f}", f"{peak_mb:.0f}"]


def main() -> None:
    model = CostModel()
    model.warm_up()
    kernels = [name for name in KERNELS if targets_of(name, Problem(512, 512, 512))]
    print_speeds(model, kernels)
    print()
    print_losses(model, kernels)
    print()
    sources = [Path(__file__).resolve().parents[1], *map(Path, sys.argv[1:])]
    print_table(
        [f"`tune` on {usable_cores()} cores", ">Problems", ">Seconds", ">CPU seconds", ">MB"],
        (
            [str(source), str(count), *tune(count, source)]
            for count in (FEW_PROBLEMS, 10 * FEW_PROBLEMS)
            for source in sources
        ),
    )


if __name__ == "__main__":
    main()

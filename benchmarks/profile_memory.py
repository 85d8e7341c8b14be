"""Shows that a profile is read in constant memory: `python -m benchmarks.profile_memory`."""

import csv
import multiprocessing
import random
import resource
import statistics
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tilewright.cli.output import print_table
from tuner.workloads import WorkloadOptions, read_workload

_SIZES = (10_000, 100_000, 1_000_000)
_PROBLEMS = 20
_HEADER = [
    *("Name", "Type", "Start Time(us)", "Duration(us)"),
    *(f"{side} {part}" for side in ("Input", "Output") for part in ("Shapes", "Data Types", "Formats")),
]


def write_profile(path: Path, rows: int) -> list[float]:
    """Every row is a matmul, and nearly every time is new. Returns each problem's exact median."""
    rng = random.Random(0)
    times = [array("d") for _ in range(_PROBLEMS)]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_HEADER)
        for row in range(rows):
            m = 1 + row % _PROBLEMS
            time_us = round(100 * m * rng.lognormvariate(0, 0.1), 3)
            times[m - 1].append(time_us)
            inputs = f'"{m},4096;1024,4096"', "DT_BF16;DT_BF16", "ND;ND"
            writer.writerow([f"op_{row}", "MatMulV3", row, time_us, *inputs, f'"{m},1024"', "DT_BF16", "ND"])
    return [statistics.median(values) for values in times]


def measure(path: Path) -> tuple[int, float, list[float]]:
    """This process's peak resident memory, the CPU seconds of the read, and the medians."""
    start = time.process_time()
    workload = read_workload([str(path)], WorkloadOptions())
    medians = [entry.usage.observed_us or 0 for entry in workload.entries]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time() - start, medians


def main() -> None:
    table, peaks = [], []
    # A fresh process for each task, or the writer's peak would count as the reader's.
    context = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        path = Path(folder, "kernel_details.csv")
        for rows in _SIZES:
            exact = pool.submit(write_profile, path, rows).result()
            peak, seconds, medians = pool.submit(measure, path).result()
            peaks.append(peak)
            error = max(abs(ours / true - 1) for ours, true in zip(medians, exact, strict=True))
            table.append([f"{rows:,}", f"{seconds:.1f}", f"{peak / peaks[0]:.3f}", f"{error:.3%}"])
    header = [">Rows", ">CPU seconds", ">Peak memory over the first row's", ">Worst error of a median"]
    print_table(header, [*table, ["Target", "", "under 1.05", "under 0.1%"]])


if __name__ == "__main__":
    main()

"""How fast the model answers, and how a workload scales: `python -m benchmarks.speed`. Needs Linux."""

import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from search_spaces import Problem, Target, get_soc, targets_for
from search_spaces.wording import problem_text
from tilewright.cli.output import print_table
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel
from tuner.runners.processes import usable_cores

SOC = get_soc("Ascend910B3")
PROBLEMS = (
    Problem(4096, 4096, 4096),
    Problem(1024, 576, 6144, trans_b=True),
    Problem(1000, 1000, 1000),
    Problem(16, 7168, 4096, dtype="bf16", trans_b=True),
    Problem(128, 128, 32768),
    Problem(777, 333, 555, dtype="fp32", trans_a=True),
    Problem(4096, 151936, 1024, dtype="bf16", trans_b=True),
    Problem(512, 4096, 7168, dtype="int8", quant="per_token", format_b="nz"),
)
FEW_PROBLEMS = 128


def score_in_full(model: CostModel, target: Target) -> tuple[float, int]:
    """The least predicted time over every candidate, and how many there are."""
    parts = [model.predict(target, table) for table in target.kernel.candidates(target.problem, target.soc)]
    return min(float(part.min()) for part in parts), sum(map(len, parts))


def compare(model: CostModel, problem: Problem) -> tuple[int, float, float, float]:
    """Candidates, CPU seconds in full and for the answer, and the answer's loss."""
    quick_s = []
    for _ in range(5):
        start = time.process_time()
        targets = targets_for(SOC, "catlass", problem)
        answer_us = min(predicted_answer(model, target).time_us for target in targets)
        quick_s.append(time.process_time() - start)
    start = time.process_time()
    optima, counts = zip(*(score_in_full(model, target) for target in targets), strict=True)
    return sum(counts), time.process_time() - start, min(quick_s), answer_us / min(optima) - 1


def resident_mb(pid: int) -> float:
    """Of a process and its descendants."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = [
            int(c) for file in Path(f"/proc/{pid}/task").glob("*/children") for c in file.read_text().split()
        ]
    except OSError:
        return 0
    return pages * 4096 / 1e6 + sum(map(resident_mb, children))


def tune(count: int) -> tuple[float, float]:
    """Seconds and peak megabytes of `tilewright tune` on that many random problems."""
    rng = random.Random(0)
    shapes = [",".join(str(round(2 ** rng.uniform(low, 14))) for low in (0, 7, 7)) for _ in range(count)]
    with TemporaryDirectory() as folder:
        workload = Path(folder, "workload.csv")
        workload.write_text("\n".join(["m,n,k", *shapes]), encoding="utf-8")
        line = [
            "tune",
            str(workload),
            "--soc",
            SOC.name,
            "--runner",
            "model",
            "--json",
            "--db",
            f"{folder}/t.db",
        ]
        start, peak_mb = time.perf_counter(), 0.0
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            [sys.executable, "-m", "tilewright", *line], stdout=quiet, stderr=quiet
        ) as process:
            while process.poll() is None:
                peak_mb = max(peak_mb, resident_mb(process.pid))
                time.sleep(0.05)
    if process.returncode:
        sys.exit("tune failed")
    return time.perf_counter() - start, peak_mb


def main() -> None:
    model = CostModel()
    results = {problem_text(problem): compare(model, problem) for problem in PROBLEMS}
    counts, full_s, quick_s, losses = zip(*results.values(), strict=True)
    results["All (the worst loss)"] = sum(counts), sum(full_s), sum(quick_s), max(losses)
    print("One answer over all CATLASS kernels. Targets: 50 times faster, within 0.5%; as a guide, 25 ms.\n")
    print_table(
        ["Problem", ">Candidates", ">In full, s", ">Answer, ms", ">Times faster", ">Loss"],
        (
            [name, f"{count:,}", f"{full:.2f}", f"{quick * 1e3:.0f}", f"{full / quick:.0f}", f"{loss:.2%}"]
            for name, (count, full, quick, loss) in results.items()
        ),
    )
    (few_s, _), (many_s, many_mb) = tune(FEW_PROBLEMS), tune(10 * FEW_PROBLEMS)
    print(
        f"\n`tune` on {usable_cores()} cores: {FEW_PROBLEMS} problems in {few_s:.1f} s, "
        f"ten times as many in {many_s:.1f} s."
    )
    print(f"That is {many_s / few_s:.1f} times as long (target 11), in {many_mb:.0f} MB (target 500).")


if __name__ == "__main__":
    main()

"""The exported C++ header: the speed of a lookup, and the quality of its tilings for unstored Ms."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from db import Answer, Database, answers
from search_spaces import KERNELS, Problem, Target, get_soc
from search_spaces.kinds import with_m
from tilewright.cli.output import print_table
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel
from tuner.cost_model.optimum import best_tiling
from tuner.exports.cpp import export

SOC, KERNEL, MODEL = get_soc("Ascend910B3"), KERNELS["catlass.basic"], CostModel()
LAYERS = [
    *((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (128256, 4096)),
    *((2112, 7168), (576, 6144), (7168, 2048), (256, 7168), (1000, 1152)),
]
"""N and K of linear layers, whose weights are stored transposed."""
ENTRIES = 10_000
TUNED_MS = (1, 16, 4096)
UNSTORED_PER_LAYER = 60
LARGEST_M = 32768


def build(folder: Path, stored: Sequence[Answer]) -> tuple[Path, float]:
    """The compiled program, and the processor seconds that the export took."""
    folder.mkdir()
    with Database(folder / "tilewright.db") as db:
        with db.write() as connection:
            answers.save(connection, stored)
        start = time.process_time()
        export(db, SOC, folder / "tilings.h", kernel=KERNEL.name)
        export_s = time.process_time() - start
    source, program = Path(__file__).with_suffix(".cpp"), folder / "header"
    subprocess.run(["g++", "-std=c++17", "-O2", f"-I{folder}", source, "-o", program], check=True)
    return program, export_s


def ask(program: Path, targets: Sequence[Target], *arguments: str) -> list[list[str]]:
    lines = "".join(f"{t.problem.m} {t.problem.n} {t.problem.k}\n" for t in targets)
    done = subprocess.run([program, *arguments], input=lines, capture_output=True, text=True, check=True)
    return [line.split() for line in done.stdout.splitlines()]


def speed_rows(folder: Path, tuned: Sequence[Answer]) -> list[tuple[str, str, str]]:
    """Only the size of the tables matters here, so the entries repeat a few tilings."""
    ms = range(2, 2 * ENTRIES // len(LAYERS) + 1, 2)
    stored = [
        replace(answer, target=with_m(answer.target, m))
        for place, m in enumerate(ms)
        for answer in tuned[place % len(TUNED_MS) :: len(TUNED_MS)]
    ]
    program, _ = build(folder, stored)
    rows = []
    for what, shift, target in (("Stored", 0, "at most 1"), ("Unstored M", 1, "")):
        targets = [with_m(answer.target, answer.target.problem.m + shift) for answer in stored]
        header_ns, map_ns = map(float, ask(program, targets, "time")[0])
        figure = f"{header_ns / map_ns:.2f} ({header_ns:.1f} ns, {map_ns:.1f} ns)"
        rows.append((f"{what} lookup, {len(stored):,} entries, over an unordered_map hit", figure, target))
    return rows


def quality_rows(folder: Path, tuned: Sequence[Answer]) -> list[tuple[str, str, str]]:
    """Half of the Ms are even on a log scale and half on a linear one, where the losses are larger."""
    program, export_s = build(folder, tuned)
    random = np.random.default_rng(0)
    targets = [
        with_m(answer.target, int(m))
        for answer in tuned[:: len(TUNED_MS)]
        for m in np.exp(random.uniform(np.log(2), np.log(LARGEST_M), UNSTORED_PER_LAYER))
        if int(m) not in TUNED_MS
    ]
    targets += [
        with_m(answer.target, int(m))
        for answer in tuned[:: len(TUNED_MS)]
        for m in random.integers(17, LARGEST_M // 4, UNSTORED_PER_LAYER)
        if m not in TUNED_MS
    ]
    tilings = (dict(zip(KERNEL.knob_names, map(int, row), strict=True)) for row in ask(program, targets))
    losses = [
        MODEL.predict_one(target, tiling) / best_tiling(MODEL, target)[1] - 1
        for target, tiling in zip(targets, tilings, strict=True)
    ]
    return [
        (f"Predicted loss at {len(losses)} unstored Ms, mean", f"{np.mean(losses):.2%}", "under 2%"),
        ("The same, 99th percentile", f"{np.quantile(losses, 0.99):.2%}", "3%"),
        ("The same, worst", f"{max(losses):.2%}", ""),
        ("The share that loses over 2%", f"{np.mean(np.array(losses) > 0.02):.0%}", ""),
        ("Export time for each N and K", f"{export_s / len(LAYERS):.1f} s", ""),
    ]


def main() -> None:
    if not shutil.which("g++"):
        sys.exit("Skipped: g++ is not installed.")
    tuned = [
        predicted_answer(MODEL, Target(SOC, KERNEL, Problem(m, n, k, trans_b=True)))
        for n, k in LAYERS
        for m in TUNED_MS
    ]
    with tempfile.TemporaryDirectory() as scratch:
        rows = speed_rows(Path(scratch, "speed"), tuned) + quality_rows(Path(scratch, "quality"), tuned)
    print_table(("C++ header", ">Figure", "Target"), rows)


if __name__ == "__main__":
    main()

"""The model's best `cann.matmul` tilings against the vendor's times: `python -m benchmarks.picks`.

Only the 910B3 rows of `vendor_default.csv` are fitted. An unknown L2 policy is taken as cold.
"""

import csv
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from benchmarks.reference import shared_folder
from db import Answer
from search_spaces import Problem, Target, get_kernel, get_soc
from search_spaces.target import parse_l2
from search_spaces.wording import problem_text, tiling_text
from tilewright.cli.output import print_table
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel
from tuner.runners.processes import process_pool, usable_cores

SUSPECT = 0.5


@dataclass(frozen=True)
class Pick:
    answer: Answer
    vendor_us: float
    origin: str

    @property
    def ratio(self) -> float:
        return self.answer.time_us / self.vendor_us

    @property
    def roofline_ratio(self) -> float:
        soc, problem = self.answer.target.soc, self.answer.target.problem
        return soc.floor_us(problem) / self.vendor_us


def pick(row: dict[str, str]) -> Pick:
    target = Target(
        get_soc(row["soc"]), get_kernel("cann.matmul"), Problem.parse(row), parse_l2(row["l2"] or "cold")
    )
    return Pick(predicted_answer(CostModel(), target), float(row["time_us"]), row["origin"])


def main() -> None:
    path = shared_folder() / "measurements" / "vendor_default.csv"
    with path.open(encoding="utf-8") as file, process_pool(usable_cores()) as pool:
        picks = list(pool.map(pick, csv.DictReader(file), chunksize=16))
    groups: defaultdict[str, list[Pick]] = defaultdict(list, all=picks)
    for each in picks:
        groups[each.origin].append(each)
    print("Best predicted time over the vendor's measured time. Target: a median of 0.85 to 1.05 for all.\n")
    print_table(
        ["Origin", ">Problems", ">Roofline median", ">10th", ">Median", ">90th"],
        (
            [
                origin,
                len(group),
                f"{np.median([each.roofline_ratio for each in group]):.2f}",
                *(f"{ratio:.2f}" for ratio in np.quantile([each.ratio for each in group], (0.1, 0.5, 0.9))),
            ]
            for origin, group in groups.items()
        ),
    )
    large = [
        p.answer.tiling or {}
        for p in picks
        if min(p.answer.target.problem.m, p.answer.target.problem.n) >= 1024
    ]
    tiles = Counter(f"{t['baseM']}x{t['baseN']} template {t['tilingEnable']}" for t in large)
    print(f"\nTiles of the {len(large)} problems with M and N of 1024 or more:")
    print("  " + ", ".join(f"{tile}: {count}" for tile, count in tiles.most_common()))
    print(f"\nPredicted at under {SUSPECT} of the vendor's time:")
    for each in sorted((each for each in picks if each.ratio < SUSPECT), key=lambda each: each.ratio):
        print(
            f"  {each.ratio:.2f} (roofline {each.roofline_ratio:.2f})  "
            f"{problem_text(each.answer.target.problem)}  "
            f"{tiling_text(each.answer.tiling, each.answer.target.kernel)}"
        )


if __name__ == "__main__":
    main()

"""CATLASS's quantised and grouped kernels beside the vendors' operators: `python -m benchmarks.operators`.

There are no public timings of these kernels. The operators solve the same problems on the same chips with
code and tilings of their own, so this checks that every such problem gets an answer and that its predicted
time is of the right size. It cannot check which of two tilings is faster.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from benchmarks.reference import Cells, shared_folder
from search_spaces import Problem, Refused, get_soc, targets_for
from search_spaces.target import parse_l2
from tilewright.cli.output import print_table
from tuner.cost_model import CostModel
from tuner.cost_model.optimum import best_tiling

_PLAIN_OPERATORS = ("MatMulV3", "torch.mm")
_CLOSE = 1.5


@dataclass(frozen=True)
class Comparison:
    """The predicted times of the family's best kernel, over the operator's measured time."""

    kernel: str
    best: float
    stock: float


def compare(model: CostModel, row: Cells) -> Comparison | None:
    """Compare one timing with the model's best, or give None where CATLASS refuses its problem."""
    try:
        targets = targets_for(
            get_soc(row["soc"]), "catlass", Problem.parse(row), parse_l2(row["l2"] or "cold")
        )
    except Refused:
        return None
    times = {target: best_tiling(model, target)[1] for target in targets}
    winner, measured_us = min(times, key=times.__getitem__), float(row["time_us"])
    stock_us = model.predict_one(winner, winner.stock() or {})
    return Comparison(winner.kernel.name, times[winner] / measured_us, stock_us / measured_us)


def _summary(results: list[Comparison | None]) -> list[str]:
    answered = [result for result in results if result]
    if not answered:
        return [f"0 of {len(results)}", "", "", "", "", ""]
    best = [result.best for result in answered]
    return [
        f"{len(answered)} of {len(results)}",
        f"{median(best):.2f}",
        f"{min(best):.2f} to {max(best):.2f}",
        str(sum(1 / _CLOSE <= ratio <= _CLOSE for ratio in best)),
        f"{median(result.stock for result in answered):.2f}",
        " ".join(sorted({result.kernel.partition(".")[2] for result in answered})),
    ]


def main() -> None:
    model = CostModel()
    results: dict[tuple[str, str], list[Comparison | None]] = defaultdict(list)
    with (shared_folder() / "measurements" / "operator_default.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["op"] not in _PLAIN_OPERATORS:
                operator = f"{row['op']} (doubtful)" if row["doubt"] else row["op"]
                results[row["soc"], operator].append(compare(model, row))
    print("Predicted time of CATLASS's best, and of its stock tiling, over the operator's measured time:")
    print_table(
        ["chip", "operator", "answered", "median", "range", f"within {_CLOSE}x", "stock", "kernels"],
        [[*key, *_summary(found)] for key, found in sorted(results.items())],
    )


if __name__ == "__main__":
    main()

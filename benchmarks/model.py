"""The model alone on held-out problems, beside two baselines: `python -m benchmarks.model`."""

from collections.abc import Callable
from statistics import geometric_mean

import numpy as np

from benchmarks.held_out import FOLDS
from benchmarks.reference import all_samples, read_samples, shared_folder
from search_spaces import Table
from search_spaces.table import Bools, Floats
from search_spaces.wording import problem_text
from tilewright.cli.output import print_table
from tuner.cost_model.fitting import NEAR, Sample, Timings, fits_without, held_out_predictions
from tuner.cost_model.parameters import FIRST_GUESS, FIRST_GUESS_PULL

SHUFFLES = 5
LEAST_TILINGS = 5


def roofline_us(sample: Sample) -> float:
    """The larger of cube time and memory time, for the whole waves of the tiling's tasks."""
    target = sample.target
    s = target.schedule(Table(sample.tiling))
    share = np.ceil(s.task_count[0] / s.cores[0]) * target.soc.cube_cores / s.task_count[0]
    return float(max(target.soc.peak_us(target.problem) * share, target.soc.memory_us(target.problem)))


class Judge:
    """Scores predictions. Among equal predictions a pick is random, and its mean is taken."""

    def __init__(self, timings: Timings, guide: list[Sample]) -> None:
        self.timings, samples = timings, timings.samples
        self.cann = np.array([sample.target.kernel.family == "cann" for sample in samples])
        self.near = timings.time_us <= NEAR * np.array([sample.vendor_us or 0 for sample in samples])
        self.pairs = np.array([samples.index(sample) for sample in guide]).reshape(-1, 2)

    def efficiencies(self, predicted_us: Floats, among: Bools) -> dict[str, float]:
        found = {}
        for group in np.unique(self.timings.group[among]):
            rows = np.flatnonzero(self.timings.group == group)
            if len(rows) >= LEAST_TILINGS:
                measured, predicted = self.timings.time_us[rows], predicted_us[rows]
                target = self.timings.samples[rows[0]].target
                name = f"{problem_text(target.problem)} {target.kernel.name} {target.soc.name} {target.l2}"
                found[name] = geometric_mean(measured.min() / measured[predicted == predicted.min()])
        return found

    def efficiency(self, predicted_us: Floats, among: Bools) -> float:
        return geometric_mean(self.efficiencies(predicted_us, among).values())

    def error(self, predicted_us: Floats, quantile: float) -> float:
        return float(np.quantile(np.abs(predicted_us / self.timings.time_us - 1)[self.near], quantile))

    def pairs_right(self, predicted_us: Floats) -> float:
        """A tie counts half."""
        predicted, measured = (
            np.sign(np.diff(us[self.pairs])) for us in (predicted_us, self.timings.time_us)
        )
        return float(((1 + predicted * measured) / 2).sum())


def main() -> None:
    shared = shared_folder()
    timings = Timings.of(all_samples(shared))
    judge = Judge(timings, read_samples(shared / "measurements" / "catlass.csv", "catlass-guide"))
    runs = []
    for seed in range(SHUFFLES):
        folds = timings.folds(FOLDS, seed)
        runs.append(
            held_out_predictions(timings, folds, fits_without(timings, folds, FIRST_GUESS, FIRST_GUESS_PULL))
        )
    blind, roofline = np.ones(len(timings.samples)), np.array([roofline_us(s) for s in timings.samples])

    def row(name: str, score: Callable[[Floats], float], form: str, target: str) -> list[str]:
        scores = [score(run) for run in runs]
        spread = f"{min(scores):{form}} to {max(scores):{form}}"
        random = "" if "%" in form else f"{score(blind):{form}}"
        return [name, random, f"{score(roofline):{form}}", f"{np.mean(scores):{form}}", spread, target]

    print(f"{FOLDS}-fold cross-validation by problem, {SHUFFLES} shuffles\n")
    print_table(
        ["Held out", ">Random", ">Roofline", ">Model", ">Over shuffles", ">Target"],
        [
            row("Efficiency, cann_matmul.csv", lambda us: judge.efficiency(us, judge.cann), ".3f", "0.985"),
            row("Efficiency, CATLASS sweeps", lambda us: judge.efficiency(us, ~judge.cann), ".3f", "0.98"),
            row(
                f"Median error, {judge.near.sum()} rows near the vendor",
                lambda us: judge.error(us, 0.5),
                ".1%",
                "8%",
            ),
            row("The same rows, 90th percentile", lambda us: judge.error(us, 0.9), ".1%", "20%"),
            row("Guide pairs in the right order", judge.pairs_right, ".1f", "5"),
        ],
    )
    print("\nThe worst picks, as a mean over shuffles:")
    each = [judge.efficiencies(run, np.ones_like(judge.cann)) for run in runs]
    for score, name in sorted((np.mean([run[name] for run in each]), name) for name in each[0])[:6]:
        print(f"  {score:.3f}  {name}")
    print("\nThe guide's pairs, after over before:")
    for before, after in judge.pairs:
        ratios = [run[after] / run[before] for run in runs]
        print(
            f"  {problem_text(timings.samples[before].target.problem)}: measured "
            f"{timings.time_us[after] / timings.time_us[before]:.2f}, "
            f"predicted {min(ratios):.2f} to {max(ratios):.2f}"
        )


if __name__ == "__main__":
    main()

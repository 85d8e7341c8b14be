"""The model alone, on timings that its fit has not seen: `python -m benchmarks.model`."""

from collections.abc import Callable
from statistics import geometric_mean

import numpy as np

from benchmarks.held_out import FOLDS, architectures, held_out_us
from benchmarks.reference import all_samples, default_samples, shared_folder
from benchmarks.refit import with_evidence
from search_spaces.soc import ARCH_950, ARCH_A2
from search_spaces.table import Bools, Floats, Ints
from tilewright.cli.output import print_table
from tuner.cost_model.fitting import NEAR, Timings
from tuner.cost_model.intervals import interval_of
from tuner.cost_model.parameters import FIRST_GUESS

SHUFFLES = 3
_LEADS = ((0, 0.01), (0.01, 0.04), (0.04, 0.1), (0.1, 0.25), (0.25, np.inf))
_SOURCES = {
    "mmv3": "chiangyueh/profiling",
    "op-opt": "JINX0004/op_opt",
    "triton": "zwx2238/triton-dynamic-shape-perf",
    "catlass": "hicann/catlass",
    "mstuner": "hicann/catlass",
    "": "Other Ascend 950 samples",
}
"""By the start of an origin."""


class Judge:
    """Scores predictions of all timings on some of them. Among equal predictions a pick is random."""

    def __init__(self, timings: Timings) -> None:
        self.timings = timings
        self.origin = np.array([sample.origin for sample in timings.samples])

    def efficiency(self, predicted_us: Floats, among: Bools, least_tilings: int) -> float | None:
        """Give the best measured time over that of the pick, as a geometric mean over problems."""
        found = []
        for group in np.unique(self.timings.group[among]):
            rows = np.flatnonzero(self.timings.group == group)
            if len(rows) >= least_tilings:
                measured, predicted = self.timings.time_us[rows], predicted_us[rows]
                found.append(geometric_mean(measured.min() / measured[predicted == predicted.min()]))
        return geometric_mean(found) if found else None

    def errors(self, predicted_us: Floats, among: Bools) -> Floats:
        """Give the median, the 90th percentile and the worst."""
        errors: Floats = np.quantile(np.abs(predicted_us / self.timings.time_us - 1)[among], (0.5, 0.9, 1))
        return errors

    def intervals(self, predicted_us: Floats, folds: Ints) -> Floats:
        """Give each row's low and high end, by spreads that were taken from the other folds alone."""
        ends, arch = np.empty((len(folds), 2)), architectures(self.timings)
        for fold, each in {*zip(folds, arch, strict=True)}:
            others = folds != fold
            evidence = with_evidence(self.timings.take(others), each, FIRST_GUESS, predicted_us[others])
            for row in np.flatnonzero(~others & (arch == each)):
                sample = self.timings.samples[row]
                ends[row] = interval_of(
                    sample.target, predicted_us[row], evidence, {}, estimated=sample.estimated
                )
        return ends

    def coverage(self, ends: Floats, among: Bools) -> tuple[float, float]:
        """Give the share of timings within their interval, and the median of its high end over its low."""
        (low, high), measured = ends[among].T, self.timings.time_us[among]
        return float(np.mean((low <= measured) & (measured <= high))), float(np.median(high / low))

    def starting(self, *origins: str) -> Bools:
        return np.array([origin.startswith(origins) for origin in self.origin])

    def sets(self) -> dict[str, tuple[Bools, int]]:
        """Give each set's rows, and how many tilings a problem needs to count toward its efficiency."""
        samples, arch = self.timings.samples, architectures(self.timings)
        estimated = np.array([sample.estimated for sample in samples])
        defaults = {(s.target, s.time_us) for s in default_samples(shared_folder())}
        is_default = np.array([(s.target, s.time_us) in defaults for s in samples])
        near_vendor = self.timings.time_us <= NEAR * np.array([sample.vendor_us or 0 for sample in samples])
        return {
            "cann_templates.csv": (self.starting("op-opt") & ~estimated, 2),
            "triton.csv": (self.starting("triton"), 2),
            "Ascend 950": (arch == ARCH_950, len(samples)),
            "CANN's default on 910B3": (is_default, len(samples)),
            "  of which op_opt's": (is_default & self.starting("op-opt"), len(samples)),
            "cann_matmul.csv": (self.starting("mmv3") & ~estimated, 5),
            "  within 2x of CANN's time": (near_vendor, len(samples)),
            "CATLASS on A2": (self.starting("catlass", "mstuner") & (arch == ARCH_A2), 5),
            "All on A2": (arch == ARCH_A2, len(samples)),
        }

    def right_by_lead(self, predicted_us: Floats) -> list[float]:
        """Give the share of pairs in the right order, for each of `_LEADS`. Each problem counts alike."""
        shares: list[list[float]] = [[] for _ in _LEADS]
        for group in np.unique(self.timings.group):
            rows = (self.timings.group == group) & self.timings.near
            predicted, measured = (
                us[rows, None] / us[rows] - 1 for us in (predicted_us, self.timings.time_us)
            )
            for found, (low, high) in zip(shares, _LEADS, strict=True):
                if (pairs := (low < predicted) & (predicted <= high)).any():
                    found.append(np.mean(measured[pairs] > 0))
        return [float(np.mean(found)) for found in shares]

    def guide_pairs_right(self, predicted_us: Floats) -> int:
        rows = np.flatnonzero(self.origin == "catlass-guide").reshape(-1, 2)
        return int((np.diff(predicted_us[rows]) * np.diff(self.timings.time_us[rows]) > 0).sum())


def print_scores(judge: Judge, runs: list[Floats], ends: list[Floats]) -> None:
    def mean(score: Callable[[Floats], object], over: list[Floats]) -> Floats:
        means: Floats = np.array([score(each) for each in over], dtype=np.float64).mean(axis=0)
        return means

    def line(name: str, rows: Bools, least: int) -> list[str]:
        efficiency = mean(lambda us: judge.efficiency(us, rows, least), runs)
        errors = mean(lambda us: judge.errors(us, rows), runs)
        held, width = mean(lambda each: judge.coverage(each, rows), ends)
        picks = "" if np.isnan(efficiency) else f"{efficiency:.3f}"
        return [name, str(rows.sum()), picks, *(f"{e:.1%}" for e in errors), f"{held:.0%}", f"{width:.2f}"]

    print_table(
        ["Timings", ">Rows", ">Efficiency", ">Median", ">90th", ">Worst", ">In interval", ">High/low"],
        (line(name, *each) for name, each in judge.sets().items()),
    )
    right = zip(_LEADS, mean(judge.right_by_lead, runs), strict=True)
    print("Pairs in the right order, by predicted lead:", *(f"over {a:.0%}: {r:.0%};" for (a, _), r in right))
    print(f"Pairs of CATLASS's guide in the right order, of 5: {list(map(judge.guide_pairs_right, runs))}\n")


def main() -> None:
    timings = Timings.of(all_samples(shared_folder()))
    judge = Judge(timings)
    shuffles = [timings.folds(FOLDS, seed) for seed in range(SHUFFLES)]
    runs = [held_out_us(timings, folds) for folds in shuffles]
    print(f"{FOLDS}-fold cross-validation by problem, as a mean of {SHUFFLES} shuffles\n")
    print_scores(judge, runs, list(map(judge.intervals, runs, shuffles)))

    names = [next(name for start, name in _SOURCES.items() if o.startswith(start)) for o in judge.origin]
    sources = np.unique(names, return_inverse=True)[1]
    run = held_out_us(timings, sources)
    print("With the whole source held out\n")
    print_scores(judge, [run], [judge.intervals(run, sources)])


if __name__ == "__main__":
    main()

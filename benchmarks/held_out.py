"""Models that have not seen the problem that they are asked about."""

from pathlib import Path

from benchmarks.reference import all_samples
from tuner.cost_model import CostModel
from tuner.cost_model.fitting import Timings, fits_without
from tuner.cost_model.parameters import FIRST_GUESS, FIRST_GUESS_PULL

FOLDS = 5


def held_out_models(shared: Path) -> dict[tuple[str, str], CostModel]:
    """By SoC name and problem key."""
    timings = Timings.of(all_samples(shared))
    folds = timings.folds(FOLDS)
    models = [CostModel(fit) for fit in fits_without(timings, folds, FIRST_GUESS, FIRST_GUESS_PULL)]
    return {
        (sample.target.soc.name, sample.target.problem.key): models[fold]
        for sample, fold in zip(timings.samples, folds, strict=True)
    }

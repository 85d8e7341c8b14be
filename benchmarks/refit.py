"""Fits the shipped parameters to all public timings, and writes them: `python -m benchmarks.refit`."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.held_out import FOLDS, architectures, fit_architectures, held_out_us, shipped_spreads
from benchmarks.reference import all_samples, shared_folder
from search_spaces.table import Floats
from tuner import cost_model
from tuner.cost_model.fitting import Timings
from tuner.cost_model.parameters import Parameters, ShippedFit


def with_evidence(timings: Timings, arch: int, parameters: Parameters, predicted_us: Floats) -> ShippedFit:
    """Add what stands behind an architecture's parameters. Stand-ins are no timings of a kernel of ours."""
    rows = (architectures(timings) == arch) & [not sample.stand_in for sample in timings.samples]
    own = timings.take(rows)
    return ShippedFit(
        parameters,
        socs=dict(Counter(sample.target.soc.name for sample in own.samples)),
        kernels=dict(Counter(sample.target.kernel.name for sample in own.samples)),
        spreads=shipped_spreads(own, predicted_us[rows]),
    )


def main() -> None:
    timings = Timings.of(all_samples(shared_folder()))
    predicted_us = held_out_us(timings, timings.folds(FOLDS))
    fits = fit_architectures(timings, np.ones(len(timings.samples), dtype=np.bool_))
    shipped = {arch: asdict(with_evidence(timings, arch, each, predicted_us)) for arch, each in fits.items()}
    text = json.dumps(shipped, indent=2)
    Path(cost_model.__file__).with_name("parameters.json").write_text(text + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()

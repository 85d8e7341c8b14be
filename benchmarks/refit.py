"""Fits the shipped parameters to all public timings, and writes them: `python -m benchmarks.refit`."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from benchmarks.reference import all_samples, shared_folder
from tuner import cost_model
from tuner.cost_model.fitting import Timings, fit
from tuner.cost_model.parameters import FIRST_GUESS, FIRST_GUESS_PULL, ShippedFit


def fit_public_timings(shared: Path) -> ShippedFit:
    samples = all_samples(shared)
    return ShippedFit(
        fit(Timings.of(samples), FIRST_GUESS, FIRST_GUESS_PULL),
        socs=dict(Counter(sample.target.soc.name for sample in samples)),
        kernels=dict(Counter(sample.target.kernel.name for sample in samples)),
    )


def main() -> None:
    text = json.dumps(asdict(fit_public_timings(shared_folder())), indent=2)
    Path(cost_model.__file__).with_name("parameters.json").write_text(text + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()

"""The public timings in `../shared`, which the model is fitted and judged on."""

import sys
from pathlib import Path

from search_spaces.values import parse_positive
from tuner.cost_model.fitting import Sample
from tuner.formats.measurement_csv import open_measurement_csv, row_target


def shared_folder() -> Path:
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        sys.exit("Skipped: the reference data in ../shared is absent.")
    return folder


def read_samples(path: Path, origin: str = "") -> list[Sample]:
    """The rows whose origin starts so."""
    samples = []
    for row in open_measurement_csv(path):
        if row["origin"].startswith(origin):
            target = row_target(row)
            tiling = target.kernel.parse_tiling(target.problem, target.soc, row)
            vendor_us = parse_positive("vendor_us", row["vendor_us"]) if row.get("vendor_us") else None
            samples.append(Sample(target, tiling, parse_positive("time_us", row["time_us"]), vendor_us))
    return samples


def all_samples(shared: Path) -> list[Sample]:
    return [
        s for name in ("cann_matmul.csv", "catlass.csv") for s in read_samples(shared / "measurements" / name)
    ]

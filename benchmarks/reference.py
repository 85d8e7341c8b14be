"""The public timings in `../shared`, which the model is fitted and judged on.

A row with a `doubt` stays out. A timing of unknown L2 policy is taken as cold.
"""

import csv
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from search_spaces import KERNELS, Problem, Target, Tiling, get_kernel, get_soc
from search_spaces.table import ceil_div
from search_spaces.target import parse_l2
from tuner.cost_model.fitting import Sample

Cells = dict[str, str]
SOC_950 = "Ascend950PR_9589"
"""The part that is assumed where a source names none."""
_TILED = ("cann_matmul", "catlass", "cann_templates", "triton", "catlass_examples", "ascend950_mx")


def shared_folder() -> Path:
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        sys.exit("Skipped: the reference data in ../shared is absent.")
    return folder


def read_rows(path: Path) -> list[Cells]:
    with path.open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if not row.get("doubt")]


def target_of(row: Cells, kernel: str) -> Target:
    return Target(get_soc(row["soc"]), get_kernel(kernel), Problem.parse(row), parse_l2(row["l2"] or "cold"))


def _sample(row: Cells, target: Target, tiling: Tiling) -> Sample:
    vendor_us = float(row["vendor_us"]) if row.get("vendor_us") else None
    return Sample(target, tiling, float(row["time_us"]), vendor_us, row["origin"])


def read_samples(path: Path, origin: str = "") -> list[Sample]:
    """Read the rows whose origin starts so, and that one of our kernels takes."""
    samples = []
    for row in read_rows(path):
        if row["origin"].startswith(origin) and row["kernel"] in KERNELS:
            t = target_of(row, row["kernel"])
            if not t.kernel.unsupported(t.problem, t.soc):
                samples.append(_sample(row, t, t.kernel.parse_tiling(t.problem, t.soc, row)))
    return samples


def default_samples(shared: Path) -> list[Sample]:
    """Read the timings of MatMulV3's own choice, each with the tiling that it is expected to choose."""
    samples = []
    for name in ("vendor_default", "operator_default"):
        for row in read_rows(shared / "measurements" / f"{name}.csv"):
            if row.get("lookup_kernel", "cann.matmul") == "cann.matmul":
                t = target_of(row, "cann.matmul")
                if tiling := t.kernel.estimated_stock(t.problem, t.soc).tiling:
                    samples.append(
                        replace(_sample(row, t, tiling), origin=f"{row['origin']} default", estimated=True)
                    )
    return samples


def ascend950_samples(shared: Path) -> Iterator[Sample]:
    """Read the Ascend 950 timings that name no kernel of ours, as the kernel that describes them best."""
    for row in read_rows(shared / "measurements" / "other_kernels.csv"):
        if row["origin"] == "catlass-aswt":
            kernel = "catlass.basic_aswt" if row["kernel"].endswith(":aswt") else "catlass.basic"
            # Example 43 launches no core that would have no tile.
            tiles = ceil_div(int(row["m"]), int(row["l1_m"])) * ceil_div(int(row["n"]), int(row["l1_n"]))
            cores = min(tiles, get_soc(SOC_950).cube_cores)
            yield _described(row | {"out_dtype": "fp32", "cores": str(cores)}, kernel, stand_in=False)
        elif row["soc"] == "950PR" and re.search(r"scenario|case8", row["kernel"]):
            yield _described(row | {"l1_k": "256", "trans_b": "1"}, "catlass.basic")
    for row in read_rows(shared / "measurements" / "ascend950_mx.csv"):
        if row["baseM"] and row["kernel"] != "ascendc.matmul":
            depth = int(row["baseK"]) * int(row["stepKa"])
            tile = {"l1_m": row["baseM"], "l1_n": row["baseN"], "l1_k": str(depth), "l0_k": row["baseK"]}
            yield _described(row | tile, "catlass.mx")
        elif row["l1_m"]:
            yield _described(row, "catlass.mx")


def _described(row: Cells, kernel: str, *, stand_in: bool = True) -> Sample:
    t = target_of(row | {"soc": SOC_950, "l2": "cold"}, kernel)
    return replace(_sample(row, t, t.kernel.parse_tiling(t.problem, t.soc, row)), stand_in=stand_in)


def all_samples(shared: Path) -> list[Sample]:
    """Read all that the shipped model is fitted on."""
    tiled = [s for name in _TILED for s in read_samples(shared / "measurements" / f"{name}.csv")]
    known = {(s.target, s.time_us) for s in tiled}
    defaults = [
        s
        for s in default_samples(shared)
        if s.target.soc.name == "Ascend910B3" and (s.target, s.time_us) not in known
    ]
    return [*tiled, *defaults, *ascend950_samples(shared)]

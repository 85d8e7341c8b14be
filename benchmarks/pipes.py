"""The model's pipes one by one, against copy probes and profiled pipe times: `python -m benchmarks.pipes`.

No pipe time is fitted. The probes set only the few parameters of Ascend 950 that `held_out.py` names.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.reference import Cells, read_rows, shared_folder, target_of
from search_spaces import KERNELS, Problem, Schedule, get_soc
from search_spaces.soc import ARCH_950
from search_spaces.target import parse_l2
from tilewright.cli.output import print_table
from tuner.cost_model import CostModel
from tuner.cost_model.explanation import explain
from tuner.cost_model.facts import facts_of
from tuner.cost_model.scoring import blank_sheet, score
from tuner.cost_model.timing import FIRST_PIPE, PIPES, SHARED, SHARED_TERMS

_COLUMNS = {
    "mac_us": "cube",
    "mte1_us": "l1_to_l0",
    "mte2_us": "gm_to_l1",
    "fixpipe_us": "write_out",
    "scalar_us": "scalar",
}
Ratio = tuple[str, float]


def profiled_pipes(shared: Path) -> Iterator[Ratio]:
    """Give predicted over profiled time for each pipe of each row that has pipe times."""
    for name in ("cann_templates", "ascend950_mx"):
        for row in read_rows(shared / "measurements" / f"{name}.csv"):
            if row["mac_us"] and row["kernel"] in KERNELS:
                t = target_of(row, row["kernel"])
                pipes = explain(CostModel(), t, t.kernel.parse_tiling(t.problem, t.soc, row)).pipes_us
                for column, pipe in _COLUMNS.items():
                    if row[column]:
                        yield f"{pipe}, {t.soc.arch_title}", pipes[pipe] / float(row[column])


def copy_us(row: Cells) -> float:
    """Predict one copy of a probe, as a step of K that loads a block of B. Each core has its own batch."""
    soc, cores, rows = get_soc(row["soc"]), int(row["cores"]), int(row["rows"])
    element = Problem(1, 1, 1, dtype=row["dtype"]).in_bytes
    columns, pitch = (
        int(int(row[name] or row["row_bytes"]) / element) for name in ("row_bytes", "pitch_bytes")
    )
    p = Problem(1, pitch, rows, batch=cores, dtype=row["dtype"], format_a="nz")
    s = Schedule.of(p, cores=cores, task_m=16, task_n=columns, l1_ka=rows, l0_k=16)
    sheet = blank_sheet(s.rows)
    score(facts_of(soc, parse_l2(row["l2"]), p), CostModel().parameters_for(soc), s.rows, sheet=sheet)
    memory = sheet[SHARED, SHARED_TERMS.index("memory")] * columns / pitch
    return float(max(sheet[FIRST_PIPE + PIPES.index("gm_to_l1"), 0], memory) / soc.mhz)


def probed_copies(shared: Path) -> Iterator[Ratio]:
    """Give predicted over probed time for the loads into L1 that were timed warm by the copy, or cold."""
    for row in read_rows(shared / "hardware" / "copy_probes.csv"):
        if row["probe"] != "gm_to_l1_nd2nz" or (row["per"], row["l2"]) == ("kernel", "warm"):
            continue
        copy_bytes = int(row["cores"]) * int(row["rows"]) * int(row["row_bytes"])
        copies = int(row["total_bytes"]) / copy_bytes if row["per"] == "kernel" else 1
        size = int(row["row_bytes"])
        length = "32 B" if size <= 32 else "64 to 256 B" if size <= 256 else "512 B or more"
        chip = "Ascend 950" if get_soc(row["soc"]).arch == ARCH_950 else "A2"
        yield f"{row['l2']} rows of {length}, {chip}", copy_us(row) * copies / float(row["time_us"])


def main() -> None:
    shared = shared_folder()
    for title, found in (("Profiled pipe", profiled_pipes(shared)), ("Probed load", probed_copies(shared))):
        ratios: defaultdict[str, list[float]] = defaultdict(list)
        for name, ratio in found:
            ratios[name].append(ratio)
        print_table(
            [f"{title}: predicted over measured", ">Rows", ">Least", ">Median", ">Most"],
            (
                [name, len(each), *(f"{ratio:.2f}" for ratio in np.quantile(each, (0, 0.5, 1)))]
                for name, each in sorted(ratios.items())
            ),
        )
        print()


if __name__ == "__main__":
    main()

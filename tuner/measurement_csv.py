"""The measurement CSV, Tilewright's interchange format."""

from pathlib import Path

from db import Measurement
from search_spaces import L2, Problem, Target, get_kernel, get_soc
from search_spaces.target import parse_l2
from search_spaces.values import parse_positive
from tuner.sheets import Row, Sheet, open_sheet


def open_measurement_csv(path: Path) -> Sheet:
    return open_sheet(path, lambda keys: {"soc", "kernel", "m", "n", "k"} <= keys, "soc, kernel, m, n and k")


def row_l2(row: Row) -> L2 | None:
    return parse_l2(row["l2"]) if row.get("l2") else None


def row_target(row: Row) -> Target:
    """An unknown L2 policy is taken as cold. The kernel may still refuse the problem."""
    return Target(get_soc(row["soc"]), get_kernel(row["kernel"]), Problem.parse(row), row_l2(row) or "cold")


def read_measurements(path: Path) -> list[Measurement]:
    found = []
    for row in open_measurement_csv(path):
        with row.blamed():
            t = row_target(row)
            tiling = t.kernel.parse_tiling(t.problem, t.soc, row)
            time_us = parse_positive("time_us", row.get("time_us", ""))
            found.append(
                Measurement(
                    t.soc, t.kernel, t.problem, tiling, row_l2(row), time_us, origin=row.get("origin", "")
                )
            )
    return found

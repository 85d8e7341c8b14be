"""Judges `report` on CANN's default timings, and times it: `python -m benchmarks.report`.

The timings have no block counts and no pipe ratios, so the report has only the shape and the time. The
shipped model was fitted on some of them.
"""

import csv
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations, cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.reference import read_rows, shared_folder
from db.usage import Usage
from search_spaces import Problem, Soc, get_soc
from search_spaces.kernels.cann.nd2nz import is_aligned
from tilewright.cli.output import print_table
from tuner.cost_model import CostModel
from tuner.report import Source, build_report
from tuner.report.case import Case, long_rows, stored_rows
from tuner.report.changes import author_changes
from tuner.report.diagnosis import diagnose
from tuner.report.estimates import Estimator
from tuner.report.observations import Observation
from tuner.report.results import Cause
from tuner.report.tuning import tuned_changes
from tuner.workloads import Entry, WorkloadOptions, read_workload

_NO_CAUSE = {Cause.UNEXPLAINED, Cause.NO_CLEAR_CAUSE, Cause.AT_LIMIT, Cause.NOT_MODELLED}
_TWIN_SIDES = 0.1
_TIE = 0.03
"""Twins whose times are closer than this have no sign to get right."""
_ROWS = 1_000_000
Timings = dict[tuple[str, Soc, Problem], float]


def default_timings(shared: Path) -> Timings:
    """Give the median time of each problem under CANN's own tiling, by its origin and chip."""
    folder = shared / "measurements"
    rows = read_rows(folder / "vendor_default.csv")
    rows += [
        row for row in read_rows(folder / "operator_default.csv") if row["lookup_kernel"] == "cann.matmul"
    ]
    rows += [row for row in read_rows(folder / "cann_templates.csv") if row["arm"] == "default"]
    times = defaultdict(list)
    for row in rows:
        times[row["origin"], get_soc(row["soc"]), Problem.parse(row)].append(float(row["time_us"]))
    return {key: median(values) for key, values in times.items()}


def judge_findings(timings: Timings, estimators: dict[Soc, Estimator]) -> list[list[str]]:
    told, explained, causes = [], [], Counter[str]()
    for (_, soc, p), time_us in timings.items():
        ratio, estimator = time_us / soc.floor_us(p), estimators[soc]
        if 1.3 < ratio <= 3:
            continue
        case = Case(Entry(p, Usage(1, time_us)), Observation(), estimator, estimator.default(p))
        findings = diagnose(case, [*author_changes(case), *tuned_changes(case)]).findings
        if ratio <= 1.3:
            told.append(any(finding.remedy for finding in findings))
        else:
            explained.append(any(finding.cause not in _NO_CAUSE for finding in findings))
            causes[findings[0].cause] += 1
    print("First causes over 3 times the floor:", ", ".join(f"{c} {n}" for c, n in causes.most_common()))
    return [
        ["Within 1.3 times the floor, and told to change something", _share(told), "under 5%"],
        ["Over 3 times the floor, and given a cause", _share(explained), "at least 80%"],
    ]


def judge_twins(timings: Timings, estimators: dict[Soc, Estimator]) -> list[list[str]]:
    """Set the predicted difference between two nearly equal shapes against the measured one."""
    right: defaultdict[str, list[bool]] = defaultdict(list)
    for kind, soc, (p, p_us), (q, q_us) in _twins(timings):
        one, other = estimators[soc].default(p), estimators[soc].default(q)
        if one and other and abs(p_us / q_us - 1) > _TIE:
            right[kind].append((one.time.us > other.time.us) == (p_us > q_us))
    return [[f"Right sign for twins: {kind}", _share(signs), ""] for kind, signs in sorted(right.items())]


def _twins(timings: Timings) -> Iterator[tuple[str, Soc, tuple[Problem, float], tuple[Problem, float]]]:
    alike = defaultdict(list)
    for (origin, soc, p), time_us in timings.items():
        alike[origin, soc, p.with_shape(1, 1, 1)].append((p, time_us))
    for (_, soc, _), timed in alike.items():
        for (p, p_us), (q, q_us) in combinations(timed, 2):
            if max(abs(a / b - 1) for a, b in ((p.m, q.m), (p.n, q.n), (p.k, q.k))) > _TWIN_SIDES:
                continue
            if bool(long_rows(p, soc)) != bool(long_rows(q, soc)):
                yield "a stride on both sides of 65,535", soc, (p, p_us), (q, q_us)
            elif _alignment(p) != _alignment(q):
                yield "aligned and unaligned rows", soc, (p, p_us), (q, q_us)
            else:
                yield "other near shapes", soc, (p, p_us), (q, q_us)


def _alignment(p: Problem) -> list[tuple[bool, bool]]:
    return [(is_aligned(p, rows.length), rows.size_bytes % 512 == 0) for rows in stored_rows(p)]


def time_a_long_profile(shared: Path) -> list[list[str]]:
    """Repeat the training profile to a million rows."""
    with (shared / "profiles/llm_train_bf16_kernel_details.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    with TemporaryDirectory() as folder:
        path = Path(folder, "kernel_details.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerow(header)
            csv.writer(file).writerows(islice(cycle(rows), _ROWS))
        reporting = _cpu_seconds(lambda: build_report(Source.of_paths([str(path)]), get_soc("Ascend910B3")))
        reading = _cpu_seconds(lambda: read_workload([str(path)], WorkloadOptions()))
    figure = f"{reporting / reading:.2f} ({reporting:.1f} s and {reading:.1f} s)"
    return [["CPU time for a million rows, over that of `problems`", figure, "at most 2"]]


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _share(marks: list[bool]) -> str:
    return f"{sum(marks) / len(marks):.1%} ({sum(marks)} of {len(marks)})"


def main() -> None:
    shared = shared_folder()
    speed = time_a_long_profile(shared)  # First, so that it pays for loading the model.
    timings, model = default_timings(shared), CostModel()
    estimators = {soc: Estimator(model, soc) for _, soc, _ in timings}
    rows = [*judge_findings(timings, estimators), *judge_twins(timings, estimators), *speed]
    print_table(["Figure", ">Result", "Target"], rows)


if __name__ == "__main__":
    main()

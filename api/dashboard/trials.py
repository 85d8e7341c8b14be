"""A target's trials: which of them count, why the others do not, and the best so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from api.dashboard.plots import Axis, Plane
from db import Answer, Measurement, Status
from search_spaces import Target
from search_spaces.wording import time_text
from tuner.answers.evidence import Comparable, Results, conditions_of, key_of, legal_rows

_OTHER_CONDITIONS = (
    "its L2 policy is unknown, and other timings state theirs",
    "it was timed with another toolchain than the timings that count",
    "it was timed by another method than the timings that count",
    "it was timed with another number of active groups",
)
"""One for each part of `conditions_of`."""


@dataclass(frozen=True)
class Trial:
    row: Measurement
    counts_as_us: float | None
    """The median of its tiling's times, by which it competes. None where it failed or does not count."""
    is_best: bool
    remark: str
    """Why it does not count, or why it lost although it is faster than the answer."""


@dataclass(frozen=True)
class Progress:
    """Measured times by trial, and the best so far of those that count."""

    plane: Plane
    counted: str
    ignored: str
    failed: str
    best_so_far: str


def judged(answer: Answer, results: Results) -> list[Trial]:
    """Set each trial of the answer's target against the answer, oldest first."""
    target = answer.target
    rows = [row for row in results.rows if row.l2 in (target.l2, None)]
    legal, times = {row.fingerprint for row in legal_rows(target, rows)}, results.comparable(target)

    def trial(row: Measurement) -> Trial:
        if row.status != Status.OK:
            return Trial(row, None, False, "")
        if row.fingerprint not in legal:
            return _ignored(row, _why_illegal(target, row))
        if times is None or key_of(row.tiling) in results.failed:
            return _ignored(row, "this tiling failed in another trial")
        pairs = zip(conditions_of(row), conditions_of(times.conditions), _OTHER_CONDITIONS, strict=True)
        differences = [reason for own, wanted, reason in pairs if own != wanted]
        return _ignored(row, differences[0]) if differences else _counted(row, answer, times)

    return list(map(trial, rows))


def _ignored(row: Measurement, reason: str) -> Trial:
    return Trial(row, None, False, f"Does not count: {reason}.")


def _why_illegal(target: Target, row: Measurement) -> str:
    if row.tiling and (broken := target.violations(row.tiling)):
        return "it is illegal: " + "; ".join(broken.values())
    if row.soc.cube_cores != target.soc.cube_cores:
        return f"it was timed with {row.soc.cube_cores} cores at hand, not {target.soc.cube_cores}"
    return "it names no tiling, and the vendor's own cannot serve here"


def _counted(row: Measurement, answer: Answer, times: Comparable) -> Trial:
    timed, is_measured = times.timed[key_of(row.tiling)], answer.source == "measured"
    remark = ""
    if not is_measured and all(timed.time_us <= other.time_us for other in times.timed.values()):
        remark = "The fastest measured, but not the answer: see the note at the top."
    elif is_measured and (row.time_us or np.inf) < answer.time_us <= timed.time_us:
        median = time_text(timed.time_us)
        remark = f"A tiling counts by its median: {median} µs over this one's {timed.count} timings."
    return Trial(row, timed.time_us, is_measured and row.tiling == answer.tiling, remark)


def progress(trials: Sequence[Trial]) -> Progress | None:
    """Lay out the plot, if any trial has a time."""
    times = np.array([trial.row.time_us or np.inf for trial in trials])
    medians = np.array([trial.counts_as_us or np.inf for trial in trials])
    numbers, timed, counted = np.arange(1.0, len(trials) + 1), np.isfinite(times), np.isfinite(medians)
    if not timed.any():
        return None
    y = Axis.log(times.min(), times[timed].max())
    plane = Plane(Axis.counting(len(trials)), y.upward())
    records = np.flatnonzero(medians < np.minimum.accumulate(np.append(np.inf, medians[:-1])))
    steps = np.repeat(np.append(numbers[records], len(trials)), 2)[1:-1]
    return Progress(
        plane,
        counted=plane.cloud(numbers[counted], times[counted]),
        ignored=plane.cloud(numbers[timed & ~counted], times[timed & ~counted]),
        failed=plane.cloud(numbers[~timed], np.full_like(numbers[~timed], y.high)),
        best_so_far=plane.line(steps, np.repeat(medians[records], 2)),
    )

"""How far the search of one target has come, read from its measurements."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby

from db import Measurement, Status
from search_spaces import Target, Tiling
from search_spaces.toolchain import Parts, relevant_parts
from search_spaces.wording import knobs_text
from tuner.answers.evidence import (
    HOST_FAULTS,
    TOOLCHAIN_FAULTS,
    Key,
    MeasuredTime,
    Results,
    key_of,
    legal_rows,
    looks_like_outage,
    measured_times,
)
from tuner.runners import Runner


@dataclass(frozen=True)
class Progress:
    timed: dict[Key, MeasuredTime]
    """Only what this runner's own results can be compared with. The rest may be measured again."""
    failed: set[Key]
    """Not what failed in an outage: that gets another trial."""
    faults: Counter[Status]
    """The failures under this toolchain."""
    in_outage: bool
    last_faults: dict[Status, Measurement]
    """The latest of each kind among `faults`."""

    @classmethod
    def of(cls, target: Target, results: Results, runner: Runner) -> "Progress":
        def comparable(row: Measurement) -> bool:
            # The number of active groups is outside a problem's key, but times under two do not compare.
            exact = row.l2 == target.l2 and row.problem.loaded_groups == target.problem.loaded_groups
            exact &= runner.method in ("", row.method)
            return exact if runner.retimes else row.l2 in (target.l2, None)

        own = relevant_parts(target.kernel, runner.toolchain)
        same = [row for row in results.rows if not own or relevant_parts(row.kernel, row.toolchain) == own]
        alike = legal_rows(target, same)
        doubted = _outage_rows(results.rows) if runner.retimes else set()
        barred = set(results.failed)
        certain = barred & {
            key_of(row.tiling)
            for row in results.rows
            if row.fingerprint not in doubted and _would_repeat(row, own)
        }
        if not runner.retimes:
            # A recording keeps the toolchains of its rows, and would give the same failure again.
            barred = certain = barred | {key_of(row.tiling) for row in alike if row.status != Status.OK}
        faults = [row for row in alike if row.status != Status.OK]
        if runner.runs_commands:
            # What has run well since the host was mended is no longer worth showing.
            faults = [row for row in faults if key_of(row.tiling) in barred]
        return cls(
            measured_times(row for row in alike if comparable(row) and key_of(row.tiling) not in barred),
            certain,
            Counter(row.status for row in faults),
            in_outage=bool(alike) and alike[-1].fingerprint in doubted,
            last_faults={row.status: row for row in faults},
        )

    def after(self, asked: Iterable[tuple[Key, int]]) -> "Progress":
        """Give up on each tiling that still has the count of timings at which it was last asked for.

        A runner may leave a tiling unanswered, and asking again would never end.
        """
        lost = {key for key, count in asked if count == (self.timed[key].count if key in self.timed else 0)}
        timed = {key: timing for key, timing in self.timed.items() if key not in lost}
        return replace(self, timed=timed, failed=self.failed | lost)

    def is_tried(self, tiling: Tiling | None) -> bool:
        return key_of(tiling) in self.timed or key_of(tiling) in self.failed

    def times_measured(self, tiling: Tiling | None) -> int:
        timing = self.timed.get(key_of(tiling))
        return timing.count if timing else 0

    @property
    def best_us(self) -> float | None:
        return min((timing.time_us for timing in self.timed.values()), default=None)

    @property
    def has_timed_tiling(self) -> bool:
        return any(key is not None for key in self.timed)

    @property
    def is_out_of_reach(self) -> bool:
        """Say whether CANN ignored the probe, so that no bank row will reach this problem."""
        return Status.NOT_APPLIED in self.faults and not self.has_timed_tiling

    def notes(self, target: Target, runner: Runner) -> list[str]:
        """Say what the user should hear about this kernel's search."""
        name = target.kernel.name
        if self.is_out_of_reach:
            return [f"{name}: CANN did not apply the bank row, so a bank cannot tune this problem"]
        counts = ", ".join(f"{count} {status}" for status, count in sorted(self.faults.items()))
        notes = [f"{name}: failed trials: {counts}"] if counts else []
        if runner.runs_commands:
            notes += [f"{name}: {failure_text(row)}" for row in self.last_faults.values()]
        elif self.in_outage:
            notes.append(f"{name}: the host may be at fault: run `tilewright doctor`, then tune again")
        return notes


def failure_text(row: Measurement) -> str:
    """Name a failed tiling, and give what its command last printed."""
    return f"{row.status} with {knobs_text(row.tiling)}: {row.detail}".replace("\n", "\n    ")


def _would_repeat(row: Measurement, toolchain: Parts) -> bool:
    """Say whether a runner with that toolchain would only meet the same failure again."""
    if row.status == Status.OK:
        return False
    if toolchain and (row.status in TOOLCHAIN_FAULTS or row.tiling is None):
        return relevant_parts(row.kernel, row.toolchain) in (toolchain, ())
    return True


def _outage_rows(rows: Iterable[Measurement]) -> set[str]:
    """Give the fingerprints of the faults that a host gave in a row, where they look like the host's own."""
    by_host = defaultdict(list)
    for row in rows:
        if row.host:
            by_host[row.host, row.toolchain].append(row)
    streaks = [
        list(streak)
        for of_host in by_host.values()
        for faulty, streak in groupby(of_host, key=lambda row: row.status in HOST_FAULTS)
        if faulty
    ]
    return {row.fingerprint for streak in streaks if looks_like_outage(streak) for row in streak}

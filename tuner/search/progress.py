"""How far the search of one target has come, read from its measurements."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from db import Measurement, Status
from search_spaces import Target, Tiling
from tuner.runners import Runner
from tuner.search.history import Key, Timing, failures, key_of, legal_rows, outage_rows, same_load, timings


@dataclass(frozen=True)
class Progress:
    timed: dict[Key, Timing]
    """Only what this runner's own results can be compared with. The rest may be measured again."""
    failed: set[Key]
    """Not what failed in an outage: that gets another trial."""
    faults: Counter[Status]
    """The failures under this toolchain."""
    in_outage: bool

    @classmethod
    def of(cls, target: Target, rows: Sequence[Measurement], runner: Runner) -> "Progress":
        def comparable(row: Measurement) -> bool:
            exact = row.l2 == target.l2 and same_load(row, target)
            return exact if runner.retimes else row.l2 in (target.l2, None)

        alike = [row for row in legal_rows(target, rows) if runner.toolchain in (row.toolchain, "")]
        doubted = outage_rows(rows) if runner.retimes else set()
        barred = failures(rows, runner.toolchain)
        certain = failures([row for row in rows if row.fingerprint not in doubted], runner.toolchain)
        if not runner.retimes:
            # A recording keeps the toolchains of its rows, and would give the same failure again.
            barred = certain = barred | {key_of(row.tiling) for row in alike if row.status != Status.OK}
        return cls(
            timings(filter(comparable, alike), barred),
            certain,
            Counter(row.status for row in alike if row.status != Status.OK),
            in_outage=bool(alike) and alike[-1].fingerprint in doubted,
        )

    def after(self, asked: Iterable[tuple[Key, int]]) -> "Progress":
        """Gives up on each tiling that still has the count of timings at which it was last asked for.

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
        """CANN ignored the probe, so no bank row will reach this problem."""
        return Status.NOT_APPLIED in self.faults and not self.has_timed_tiling

    def notes(self, target: Target) -> list[str]:
        """What the user should hear about this kernel's search."""
        name = target.kernel.name
        if self.is_out_of_reach:
            return [f"{name}: CANN did not apply the bank row, so a bank cannot tune this problem"]
        counts = ", ".join(f"{count} {status}" for status, count in sorted(self.faults.items()))
        notes = [f"{name}: failed trials: {counts}"] if counts else []
        if self.in_outage:
            notes.append(f"{name}: the host may be at fault: run `tilewright doctor`, then tune again")
        return notes

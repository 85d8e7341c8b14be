"""Recorded timings, played back as if a device gave them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from db import Measurement
from search_spaces import Problem, Table, Target, Tiling
from tuner.formats.measurement_csv import own_rows, read_measurements, vendor_times
from tuner.runners.base import Runner


class ReplayRunner(Runner):
    """Reveals rows of a measurement CSV just as `import` reads them, fingerprints included."""

    name = "replay"
    replays = True

    def __init__(self, path: Path) -> None:
        self._file_name = path.name
        self._rows: dict[tuple[str, str, Problem], list[Measurement]] = defaultdict(list)
        for row in own_rows(read_measurements(path)):
            self._rows[row.soc.name, row.kernel.name, row.problem].append(row)

    def refusal(self, target: Target) -> str | None:
        if not self._of_any_policy(target):
            return f"{self._file_name} has no rows for this problem on {target.soc.name}"
        if not self._recorded(target):
            return f"{self._file_name} has this problem only with --l2 {self._of_any_policy(target)[0].l2}"
        if not len(target.keep_legal(self.offered(target))):
            return f"{self._file_name} has no legal tiling for this problem"
        return None

    def offered(self, target: Target) -> Table:
        tilings = [row.tiling for row in self._recorded(target) if row.tiling]
        return Table({name: [t[name] for t in tilings] for name in target.kernel.knob_names}).distinct()

    def measure(
        self, target: Target, tilings: Sequence[Tiling | None], best_us: float | None = None
    ) -> Iterator[Measurement]:
        """Each tiling gives all of its rows, which may be none, with their `vendor_us`."""
        recorded = self._recorded(target)
        rows = (row for tiling in tilings for row in recorded if row.tiling == tiling)
        return (result for row in rows for result in (row, *vendor_times(row)))

    def _of_any_policy(self, target: Target) -> list[Measurement]:
        return self._rows.get((target.soc.name, target.kernel.name, target.problem), [])

    def _recorded(self, target: Target) -> list[Measurement]:
        """Rows of unknown L2 policy cannot win against an exact match, so they serve only without one."""
        rows = self._of_any_policy(target)
        return [row for row in rows if row.l2 == target.l2] or [row for row in rows if row.l2 is None]

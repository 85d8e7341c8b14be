"""Which chips a profile can be from, by the core count and the clock that its matmuls show."""

from collections import Counter
from dataclasses import dataclass

from search_spaces import SOCS, Soc
from tuner.workloads.profiles.tasks import Task

_SAMPLED_TASKS = 2000
_SHORTEST_US = 2.0
"""The profiler's three decimals say too little about a shorter task."""
_SAME_CLOCK = 0.012
_NEAR_CLOCK = 0.11
_NAMED_SOCS = 6


@dataclass(frozen=True)
class Chip:
    """What a profile shows of its chip. Zero stands for unknown."""

    cube_cores: int = 0
    least_cores: int = 0
    """The block count of most matmuls. It is all that shows where there is no `cube_utilization(%)`."""
    mhz: int = 0

    @property
    def socs(self) -> list[Soc]:
        """List the chips that the profile can be from."""
        cores = self.cube_cores or self.least_cores
        equal = [soc for soc in SOCS.values() if soc.chip_cores == cores]
        larger = [] if self.cube_cores else [soc for soc in SOCS.values() if soc.chip_cores > cores]
        # Some boards run off their nominal clock: there are profiles of 20 cores at 1,650 MHz.
        equal = self._with_clock(equal, _SAME_CLOCK) or self._with_clock(equal, _NEAR_CLOCK)
        return equal + self._with_clock(larger, _SAME_CLOCK)

    def doubt(self, soc: Soc) -> str | None:
        """Give a warning if the profile cannot be from `soc`."""
        names = [possible.name for possible in self.socs]
        if soc.name in names:
            return None
        cores = f"{self.cube_cores or f'at least {self.least_cores}'} cube cores"
        clock = f" at {self.mhz:,} MHz" if self.mhz else ""
        listed = ", ".join(names[:_NAMED_SOCS]) + (" and others" if names[_NAMED_SOCS:] else "")
        return (
            f"the profile is not from {soc.name}, which has {soc.chip_cores} cube cores at {soc.mhz:,} MHz: "
            f"it shows {cores}{clock}, which fits {listed or 'no known chip'}; check --soc"
        )

    def _with_clock(self, socs: list[Soc], tolerance: float) -> list[Soc]:
        return [soc for soc in socs if not self.mhz or abs(self.mhz / soc.mhz - 1) <= tolerance]


class ChipClues:
    """Takes the commonest values among the first matmuls, since graph mode misreports some tasks."""

    def __init__(self) -> None:
        self._blocks: Counter[int] = Counter()
        self._clocks: Counter[int] = Counter()
        self._cores: Counter[int] = Counter()
        self._tasks = 0

    def add(self, task: Task) -> None:
        self._tasks += 1
        if self._tasks > _SAMPLED_TASKS or not (blocks := _positive(task, "Block Dim")):
            return
        self._blocks[round(blocks)] += 1
        cycles, busy_us = _positive(task, "aic_total_cycles"), _positive(task, "aicore_time(us)")
        if cycles and busy_us >= _SHORTEST_US:
            # The cycles are summed over the blocks. The utilisation is their share of all cores' cycles.
            self._clocks[10 * round(cycles / busy_us / blocks / 10)] += 1
            percent = _positive(task, "cube_utilization(%)")
            if percent and task.time_us >= _SHORTEST_US:
                self._cores[round(100 * blocks * busy_us / task.time_us / percent)] += 1

    def chip(self) -> Chip:
        cores, blocks, mhz = (
            max(votes, key=votes.__getitem__, default=0)
            for votes in (self._cores, self._blocks, self._clocks)
        )
        if blocks > max(soc.chip_cores for soc in SOCS.values()):
            return Chip()  # Blocks that ran in several waves give neither the cores nor the clock.
        return Chip(cores if cores >= blocks else 0, blocks, mhz)


def _positive(task: Task, column: str) -> float:
    number = task.number(column) or 0
    return number if 1e-3 < number < 1e18 else 0

"""What the search asks of a runner."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from db import Measurement
from search_spaces import Soc, Table, Target, Tiling


class Runner(ABC):
    """For each target the search calls `refusal`, then `offered`, then `measure` for batch after batch.

    One runner serves one thread. `close` frees its device and its processes.
    """

    name: str
    measures: bool = True
    """Whether it measures anything at all. Work for one that does not can spread over the host's cores."""
    replays: bool = False
    """Whether its results were recorded earlier, and so keep their own identity and toolchain."""
    retimes: bool = False
    """Whether measuring a tiling again gives a fresh sample."""
    runs_commands: bool = False
    """Whether it runs a user's commands. Those may be broken, so the stock tiling has to work first."""
    toolchain: str = ""
    """The versions behind its measurements, as one line. Empty where unknown."""

    @property
    def method(self) -> str:
        """Say how it times, where it knows that beforehand. Times taken in another way do not compare."""
        return ""

    @abstractmethod
    def refusal(self, target: Target) -> str | None:
        """Say why it cannot measure this target, or give None. A refused target is answered by the model."""

    def device_soc(self, wanted: Soc | None) -> Soc | None:
        """Give the chip of its device, which has to be the `wanted` one. None means that it has no device."""
        return None

    def cautions(self, target: Target) -> list[str]:
        """Say what the user should know about its timings of this target."""
        return []

    def offered(self, target: Target) -> Table | None:
        """Give the only tilings that it can measure, or None for any legal one."""
        return None

    @abstractmethod
    def measure(
        self, target: Target, tilings: Sequence[Tiling | None], best_us: float | None = None
    ) -> Iterator[Measurement]:
        """Give a result for each tiling as soon as it is known, in any order. A failure is a result too.

        None stands for CANN's own tiling. A tiling far slower than `best_us` may get fewer samples.
        After a `NOT_APPLIED` result, the rest of the batch may be left out.
        """

    def renewed(self) -> "Runner":
        """Give the runner for a worker's next problem: this one, unless files that it read have changed."""
        return self

    def close(self) -> None:  # noqa: B027
        """Free what it holds. Most runners hold nothing."""

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

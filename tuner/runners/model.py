"""The runner of a host with no NPU."""

from collections.abc import Iterator, Sequence

from db import Measurement
from search_spaces import Target, Tiling
from tuner.runners.base import Runner


class ModelRunner(Runner):
    """Measures nothing, so every answer is the model's optimum and no prediction is stored as a result."""

    name = "model"
    measures = False

    def refusal(self, target: Target) -> str:
        return "the model runner has no device"

    def measure(
        self, target: Target, tilings: Sequence[Tiling | None], best_us: float | None = None
    ) -> Iterator[Measurement]:
        return iter(())

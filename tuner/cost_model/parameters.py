"""The model's fitted numbers: what each means, and the bounds that keep it physical."""

import json
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.resources import files
from typing import Any


def _between(low: float, high: float) -> Any:
    return field(metadata={"bounds": (low, high)})


@dataclass(frozen=True)
class Parameters:
    """Rates are bytes per cube cycle."""

    launch_us: float = _between(3, 7)
    mixed_launch_us: float = _between(1, 8)
    hit_rate: float = _between(110, 256)
    miss_rate: float = _between(30, 200)
    vector_rate: float = _between(10, 100)
    l2_read_rate: float = _between(1500, 5000)
    l2_write_rate: float = _between(400, 3000)
    memory_efficiency: float = _between(0.5, 1)
    usable_l2: float = _between(0.3, 1.1)
    row_cycles: float = _between(0.1, 10)
    copy_cycles: float = _between(10, 600)
    scalar_step_cycles: float = _between(20, 300)
    call_cycles: float = _between(50, 2000)
    l0_sync_cycles: float = _between(10, 400)
    tile_cycles: float = _between(10, 1000)
    load_misalignment: float = _between(0.05, 4)
    store_misalignment: float = _between(0.05, 8)
    overlap: float = _between(2, 16)


@cache
def shipped_parameters() -> Parameters:
    return Parameters(**json.loads(files("tuner.cost_model").joinpath("parameters.json").read_bytes()))


FIRST_GUESS = Parameters(
    *((low * high) ** 0.5 for low, high in (f.metadata["bounds"] for f in fields(Parameters)))
)
"""The middle of the bounds. The shipped fit starts here, so that no earlier fit leaks into a held-out one."""
FIRST_GUESS_PULL = 1.0

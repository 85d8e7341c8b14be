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
    """Rates are bytes per cube cycle. "API" is AscendC's Matmul API, which CANN's operators use."""

    launch_us: float = _between(2, 5)
    """At most what Ascend/msmodeling assumes: left free, it soaks up the gaps between timed launches."""
    mixed_launch_us: float = _between(1, 8)
    """More when the vector cores are launched too."""

    hit_rate: float = _between(110, 256)
    """One core's loads from L2."""
    miss_rate: float = _between(30, 200)
    """One core's wait for memory, on top of a hit."""
    vector_rate: float = _between(10, 100)
    """One vector core's pass over global memory."""
    l2_read_rate: float = _between(1500, 5000)
    l2_write_rate: float = _between(400, 3000)
    """These two are shared by all cores."""
    memory_efficiency: float = _between(0.5, 1)
    usable_l2: float = _between(0.3, 1.1)
    """The share of the nominal L2 size at which half of the loads miss."""

    row_cycles: float = _between(0.3, 10)
    """For each row of an ND copy, in or out."""
    misaligned_row_cycles: float = _between(0.1, 10)
    load_misalignment: float = _between(0.05, 4)
    """More for each row, and each byte, for each halving of a load's alignment below 256 B."""
    store_misalignment: float = _between(0.05, 8)
    stride_conflict: float = _between(0.01, 1)
    """More for each byte, for each doubling of a row stride's alignment above 8 KiB."""
    copy_cycles: float = _between(10, 600)
    store_cycles: float = _between(20, 1000)
    """The latency of one load, and of one tile's write-out."""

    mmad_cycles: float = _between(3, 30)
    l0_sync_cycles: float = _between(10, 400)
    """Lost in each step where a single L0A or L0B buffer makes the copy and the cube take turns."""
    unit_flag_steps: float = _between(1, 12)
    """The cube steps that hide a write-out under the unit flag."""
    first_load_exposed: float = _between(0.05, 1)
    """The share of a task's first load that the cube waits for without preloading."""
    reload_exposed: float = _between(0.2, 1.5)
    """The same for the streamed operand, each time that a single-buffered one is reloaded."""
    reduce_cycles: float = _between(20, 1000)
    """The latency of adding one more slice of K."""

    api_step_cycles: float = _between(20, 300)
    api_copy_cycles: float = _between(10, 1000)
    api_tile_cycles: float = _between(20, 1000)
    """The API's scalar work for a cube step, a load and an output tile."""


@dataclass(frozen=True)
class ShippedFit:
    parameters: Parameters
    socs: dict[str, int]
    kernels: dict[str, int]
    """The timings that it was fitted on, by chip and by kernel."""


@cache
def shipped_fit() -> ShippedFit:
    """`python -m benchmarks.refit` writes the file."""
    stored = json.loads(files("tuner.cost_model").joinpath("parameters.json").read_bytes())
    return ShippedFit(Parameters(**stored["parameters"]), stored["socs"], stored["kernels"])


def shipped_parameters() -> Parameters:
    return shipped_fit().parameters


BOUNDS: dict[str, tuple[float, float]] = {item.name: item.metadata["bounds"] for item in fields(Parameters)}
FIRST_GUESS = Parameters(*((low * high) ** 0.5 for low, high in BOUNDS.values()))
"""The shipped fit starts in the middle of the bounds, so that no earlier fit leaks into a held-out one."""
FIRST_GUESS_PULL = 1.0

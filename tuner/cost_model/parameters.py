"""The model's fitted numbers: what each means, and the bounds that keep it physical."""

import json
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from search_spaces import Soc
from search_spaces.soc import ARCH_A2


def _between(low: float, high: float) -> Any:
    return field(metadata={"bounds": (low, high)})


@dataclass(frozen=True)
class Parameters:
    """Rates are bytes per cube cycle. "API" is AscendC's Matmul API, which CANN's operators use."""

    launch_us: float = _between(1.5, 5)
    api_launch_us: float = _between(1.5, 5)
    triton_launch_us: float = _between(1.5, 5)
    """Bounded from above: left free, a launch soaks up the gaps between timed calls."""
    mixed_launch_us: float = _between(1.5, 12)
    api_mixed_launch_us: float = _between(1, 9)
    """More when the vector cores are launched too."""

    hit_rate: float = _between(110, 256)
    """One core's loads from L2."""
    miss_rate: float = _between(30, 300)
    """One core's wait for memory, on top of a hit."""
    vector_rate: float = _between(10, 100)
    """One vector core's pass over global memory."""
    widen_rate: float = _between(16, 128)
    """The narrow weights that one vector core converts in a cycle. No timing of the fit bears on it."""
    l2_read_rate: float = _between(1500, 5000)
    l2_write_rate: float = _between(400, 4000)
    """These two are shared by all cores."""
    memory_efficiency: float = _between(0.6, 1)
    pass_efficiency: float = _between(0.2, 1)
    """The share of the nominal bandwidth that the cubes' loads reach, and a pass over overlong rows."""

    usable_l2: float = _between(0.3, 1.3)
    """The share of the nominal L2 size at which half of the loads miss."""
    wave_distance: float = _between(0.5, 3)
    """The waves' worth of bytes that are touched before the next wave comes back to a block."""
    drift: float = _between(0.005, 0.5)
    """The share of a wave's common loads that miss after all, where the wave outgrows L2."""
    spill: float = _between(0.02, 2)
    """The trips to memory of each write-out to a workspace, where the work in hand outgrows L2."""
    sharer_wait: float = _between(0.05, 1)
    """The share of a miss that the other cores which need the same block wait for too."""

    row_cycles: float = _between(0.3, 10)
    """For each row of an ND load."""
    least_row_cycles: float = _between(1, 6)
    """No row that is only a part of the stored one loads faster, however short it is."""
    narrow_row_cycles: float = _between(4, 40)
    """For each whole row of under 64 B, in a copy of very many."""
    misaligned_row_cycles: float = _between(0.05, 10)
    load_misalignment: float = _between(0.05, 4)
    unbroken_misalignment: float = _between(0.05, 6)
    """More for each row, each byte, and each byte of whole rows, for a halving of alignment below 256 B."""
    straddled_line_waste: float = _between(0.05, 1.5)
    short_row_waste: float = _between(0.05, 0.12)
    """What a miss pays of the rest of a row's 512 B lines: for a row that is not aligned, and one that is."""
    stride_conflict: float = _between(0.005, 0.5)
    memory_conflict: float = _between(0.05, 2)
    """More for a hit, and for a miss in a kernel that outgrows L2, where 16 KiB divides the stride."""
    copy_cycles: float = _between(10, 600)
    miss_cycles: float = _between(10, 1000)
    """The latency of one load, and what a miss adds to it."""

    store_cycles: float = _between(20, 1000)
    store_row_cycles: float = _between(0.2, 10)
    """For each tile that is written out, and each of its rows."""
    store_misalignment: float = _between(0.05, 8)
    """More for each byte where rows are aligned to only 32 B."""
    atomic_factor: float = _between(0.7, 2)
    """A write-out that adds to what is there, over one that does not."""
    drain_exposed: float = _between(0.2, 1.5)
    """The share of its last write-out that a core waits for."""

    mmad_cycles: float = _between(3, 30)
    l0_copy_cycles: float = _between(20, 120)
    """The fixed cost of one step in the cube, and of its copies into L0."""
    l0_sync_cycles: float = _between(10, 400)
    """Lost in each step where a single L0A or L0B buffer makes the copy and the cube take turns."""
    unit_flag_steps: float = _between(1, 12)
    """The cube steps that hide a write-out under the unit flag."""
    first_load_exposed: float = _between(0.05, 1)
    """The share of a task's first load that the cube waits for without preloading."""
    reload_exposed: float = _between(0.1, 1.5)
    """The same for the streamed operand, each time that a single-buffered one is reloaded."""
    reduce_cycles: float = _between(50, 1500)
    """The latency of adding one more slice of K."""

    api_step_cycles: float = _between(20, 300)
    api_copy_cycles: float = _between(10, 1000)
    api_tile_cycles: float = _between(20, 1000)
    """The API's scalar work for a cube step, a load and an output tile."""
    triton_step_cycles: float = _between(100, 1500)
    triton_load_factor: float = _between(0.4, 1.5)
    """What a Triton kernel waits in each step of K, and the share of its loads' time that comes on top."""

    @cached_property
    def record(self) -> NDArray[Any]:
        """The same numbers as the compiled model takes them."""
        return np.array([tuple(getattr(self, name) for name in BOUNDS)], dtype=_RECORD)


BOUNDS: dict[str, tuple[float, float]] = {item.name: item.metadata["bounds"] for item in fields(Parameters)}
_RECORD = np.dtype([(name, np.float64) for name in BOUNDS])
FIRST_GUESS = Parameters(*((low * high) ** 0.5 for low, high in BOUNDS.values()))
"""The shipped fit starts in the middle of the bounds, so that no earlier fit leaks into a held-out one."""


@dataclass(frozen=True)
class ShippedFit:
    """What public timings say of one architecture."""

    parameters: Parameters
    socs: dict[str, int]
    kernels: dict[str, int]
    """The timings that it was fitted on, by chip and by kernel."""
    spreads: dict[str, float]
    """By kernel: how far the held-out predictions strayed. See `intervals.py`."""


@cache
def shipped_fits() -> dict[int, ShippedFit]:
    """Read the fits by architecture. `python -m benchmarks.refit` writes the file."""
    stored = json.loads(files("tuner.cost_model").joinpath("parameters.json").read_bytes())
    return {
        int(arch): ShippedFit(**fit | {"parameters": Parameters(**fit["parameters"])})
        for arch, fit in stored.items()
    }


def shipped_fit(soc: Soc) -> ShippedFit:
    """Give the fit for a chip's architecture. One with no timings borrows the rates of A2."""
    fits = shipped_fits()
    return fits.get(soc.arch) or ShippedFit(fits[ARCH_A2].parameters, {}, {}, {})

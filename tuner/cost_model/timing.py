"""Turns counted work into time: one term for each pipe and each shared resource."""

from dataclasses import dataclass

import numpy as np

from search_spaces.table import Floats
from tuner.cost_model.parameters import Parameters
from tuner.cost_model.work import Work

PIPES = ("cube", "l1_to_l0", "gm_to_l1", "write_out", "scalar")


@dataclass(frozen=True)
class Timing:
    time_us: Floats
    core_us: Floats
    task_pipe_us: Floats
    memory_us: Floats
    launch_us: Floats
    before_us: Floats
    after_us: Floats
    tasks: Floats | None


def timing(w: Work, q: Parameters) -> Timing:
    r = w.reuse

    def miss(x):
        return 1 / (1 + (q.usable_l2 * w.l2_bytes / x) ** 6)

    def norm(*terms):
        return sum(abs(t) ** q.overlap for t in terms) ** (1 / q.overlap)

    first = np.maximum(w.cold, miss(r.footprint_bytes))
    fetched = first + r.near_visits * miss(r.near_bytes) + r.far_visits * miss(r.far_bytes)
    share = fetched / (1 + r.near_visits + r.far_visits) / np.where(w.shuffled, r.sharers, 1)
    load = (
        np.maximum(
            w.load_bytes * ((1 + q.load_misalignment * w.load_misalignment) / q.hit_rate)[:, None]
            + w.load_rows * q.row_cycles,
            w.load_bytes * (w.active / q.l2_read_rate),
        )
        + w.load_bytes * (share / q.miss_rate)[:, None]
        + w.load_copies * q.copy_cycles
    )
    store = (
        w.store_bytes
        * np.maximum(1 / 114, w.active / q.l2_write_rate)
        * (1 + q.store_misalignment * w.store_misalignment)
        + w.flushes * q.tile_cycles
    )
    cube = w.cube_cycles + 21 * w.steps
    scalar = w.api * w.steps * q.scalar_step_cycles
    core = (
        cube
        + (w.l0_cycles * w.l0_single[:, None]).sum(axis=0)
        + w.l0_single.max(axis=0) * w.steps * q.l0_sync_cycles
        + np.where(w.store_serial, store, w.l0c_single * w.flushes * q.tile_cycles)
    )
    fill = (load * w.first_share * ~w.l1_single[:, None]).sum(axis=0)
    serial = (load * w.l1_single[:, None]).sum(axis=0)
    steady = (
        norm(core, w.l0_cycles.sum(axis=0), scalar, load.sum(axis=0) - serial - fill * (1 - w.preload), store)
        + serial
        + w.api * w.calls * q.call_cycles
    )
    fixed = fill * (1 - w.preload)
    if w.tasks is None:
        task = steady + fixed
        count = w.tiles.sum(axis=0)
        total = (w.tiles * task).sum(axis=0)
        waves = np.ceil(count / w.active)
        busy = count - (waves - 1) * w.active
        cores = np.maximum(
            np.maximum(total / w.active, task[0]), waves * task[0] - (count * task[0] - total) / busy
        )[None]
    else:
        cores = (w.tasks * fixed + w.depth * steady).sum(axis=1)
    cores = cores + fill[0] * w.preload + store[0] / w.flushes[0]
    memory = (
        (w.operand_bytes * fetched * w.line_waste).sum(axis=0) + w.output_bytes * miss(r.footprint_bytes)
    ) / (w.memory_rate * q.memory_efficiency)
    vector = w.vector_cores * q.vector_rate
    before, after = w.before_bytes / vector, w.after_bytes / vector
    launch = q.launch_us + w.mixed * q.mixed_launch_us
    total = norm(cores.max(axis=0), memory, w.beside_bytes / vector) + before + after
    return Timing(
        launch + total / w.mhz,
        cores / w.mhz,
        np.stack([cube, w.l0_cycles.sum(axis=0), load.sum(axis=0), store, scalar]) / w.mhz,
        memory / w.mhz,
        launch,
        before / w.mhz,
        after / w.mhz,
        w.tasks,
    )

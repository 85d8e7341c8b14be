"""Turns counted work into time: one term for each pipe and each shared resource. Terms are in cycles."""

from dataclasses import dataclass

import numpy as np

from search_spaces.table import Floats
from tuner.cost_model.parameters import Parameters
from tuner.cost_model.work import Work

# Measured on one core (Ascend/mskpp): the write-out's plateau, and a lone short load.
_WRITE_OUT_RATE = 114
_LONE_COPY_CYCLES = 170


@dataclass(frozen=True)
class Timing:
    """All in microseconds, with the candidate as the last axis."""

    time_us: Floats
    core_us: Floats
    task_pipes_us: dict[str, Floats]
    """For one task of each kind."""
    shared_us: dict[str, Floats]
    """What belongs to no one core."""


def timing(w: Work, q: Parameters) -> Timing:
    fetches = _fetches(w, q)
    load = _gm_to_l1(w, q, fetches)
    pipes = {
        "cube": w.compute.cube_cycles + w.compute.steps * q.mmad_cycles,
        "l1_to_l0": w.compute.l0_cycles[0] + w.compute.l0_cycles[1],
        "gm_to_l1": load[0] + load[1],
        "write_out": _write_out(w, q),
        "scalar": _scalar(w, q),
    }
    cores = _cores(w, q, pipes, load)
    vector_rate = w.passes.vector_cores * q.vector_rate
    shared = {
        "memory": _memory(w, q, fetches),
        "pass_beside": w.passes.beside_bytes / vector_rate,
        "pass_before": w.passes.before_bytes / vector_rate,
        "pass_after": w.passes.after_bytes / vector_rate + w.passes.slices_summed * q.reduce_cycles,
        "launch": (q.launch_us + w.passes.mixed * q.mixed_launch_us) * w.chip.mhz,
    }
    main = _overlapped(cores.max(axis=0), shared["memory"], shared["pass_beside"])
    total = shared["launch"] + shared["pass_before"] + main + shared["pass_after"]
    return Timing(
        total / w.chip.mhz,
        cores / w.chip.mhz,
        {name: cycles / w.chip.mhz for name, cycles in pipes.items()},
        {name: cycles / w.chip.mhz for name, cycles in shared.items()},
    )


def _overlapped(*terms: Floats) -> Floats:
    """The 8-norm: a little over the longest, and most where two are about equal. Squaring is quick."""
    powers: Floats = np.square(np.square(np.square(terms))).sum(axis=0)
    return np.sqrt(np.sqrt(np.sqrt(powers)))


def _misses(w: Work, q: Parameters, touched_bytes: Floats) -> Floats:
    """The share of a block that has left L2 by the time that so much else has been touched."""
    room = np.square(q.usable_l2 * w.chip.l2_bytes / touched_bytes)
    share: Floats = 1 / (1 + room * room * room)
    return share


def _fetches(w: Work, q: Parameters) -> Floats:
    """How often each operand comes from memory. A padding pass leaves its operand in L2."""
    r = w.reuse
    return (
        np.maximum(w.chip.cold * (1 - w.loads.padded), _misses(w, q, r.footprint_bytes))
        + r.task_visits * _misses(w, q, r.task_bytes)
        + r.wave_visits * _misses(w, q, r.wave_bytes)
        + r.band_visits * _misses(w, q, r.band_bytes)
    )


def _gm_to_l1(w: Work, q: Parameters, fetches: Floats) -> Floats:
    """For each operand: as fast as the core's own copy engine, or as its share of L2's bandwidth."""
    x = w.loads
    hit = (1 + q.load_misalignment * x.misalignment * x.straddles) * (1 + q.stride_conflict * x.conflict)
    miss = fetches / w.reuse.visits * w.reuse.waiting * np.where(x.straddles, x.line_waste, 1)
    alone = x.bytes * (hit / q.hit_rate + miss / q.miss_rate)
    alone += x.rows * (q.row_cycles + q.misaligned_row_cycles * x.misalignment)
    shared = x.bytes * (w.shapes.active_cores / q.l2_read_rate)
    return np.maximum(alone, shared) + x.copies * q.copy_cycles + x.lone_rows * _LONE_COPY_CYCLES


def _write_out(w: Work, q: Parameters) -> Floats:
    per_byte = np.maximum(1 / _WRITE_OUT_RATE, w.shapes.active_cores / q.l2_write_rate)
    per_byte *= 1 + q.store_misalignment * w.stores.misalignment
    return w.stores.bytes * per_byte + w.stores.rows * q.row_cycles + w.compute.tiles * q.store_cycles


def _scalar(w: Work, q: Parameters) -> Floats:
    c, copies = w.compute, w.loads.copies[0] + w.loads.copies[1]
    api: Floats = c.steps * q.api_step_cycles + copies * q.api_copy_cycles + c.tiles * q.api_tile_cycles
    return c.scalar_cycles + c.api * api


def _memory(w: Work, q: Parameters, fetches: Floats) -> Floats:
    read: Floats = (w.loads.operand_bytes * fetches * w.loads.line_waste).sum(axis=(0, 1))
    written = w.stores.output_bytes * _misses(w, q, w.reuse.footprint_bytes)
    return (read + written) / (w.chip.memory_rate * q.memory_efficiency)


def _cube_with_stalls(w: Work, q: Parameters, pipes: dict[str, Floats]) -> Floats:
    """A single L0A or L0B buffer stalls the cube for its copy, and a single L0C for the write-out."""
    c = w.compute
    busy = pipes["cube"] + (c.l0_cycles * c.l0_single).sum(axis=0)
    busy += c.steps * (c.l0_single.max(axis=0) * q.l0_sync_cycles)
    hidden = np.maximum(busy, pipes["scalar"]) * c.tiles / c.steps * (w.stores.unit_flag * q.unit_flag_steps)
    stalled: Floats = busy + np.maximum(pipes["write_out"] - hidden, 0) * w.stores.single
    return stalled


def _cores(w: Work, q: Parameters, pipes: dict[str, Floats], load: Floats) -> Floats:
    """Each core's time: its tasks' pipes overlapped as far as the buffers allow."""
    cube = _cube_with_stalls(w, q, pipes)
    serial = (load * w.loads.single).sum(axis=0)
    first = (load * w.loads.first_share * (1 - w.loads.single)).sum(axis=0)
    exposed = (1 - w.preload) * q.first_load_exposed
    start = first * exposed
    streaming = np.maximum(pipes["gm_to_l1"] - serial - start, 0)
    steady = _overlapped(cube, pipes["l1_to_l0"], streaming, pipes["write_out"], pipes["scalar"])
    steady += serial + first * w.compute.calls * (w.loads.single.max(axis=0) * q.reload_exposed)

    # A core's pipeline fills once and drains once.
    fill = first[0] * np.minimum(cube[0] / pipes["gm_to_l1"][0], 1) * (1 - exposed)
    ends: Floats = fill + pipes["write_out"][0] / w.compute.tiles[0]
    if w.placement is None:
        return _slowest_at_best(w, start + steady)[None] + ends
    busy: Floats = np.einsum("ckr,kr->cr", w.placement.tasks, start)
    busy += np.einsum("ckr,kr->cr", w.placement.depth, steady)
    return busy + ends * (busy > 0)


def _slowest_at_best(w: Work, task: Floats) -> Floats:
    """The slowest core if the short edge tasks fell to just those cores that have one task more."""
    cores, count = w.shapes.active_cores, w.shapes.counts.sum(axis=0)
    total: Floats = (w.shapes.counts * task).sum(axis=0)
    waves = np.ceil(count / cores)
    saved = (count * task[0] - total) / (count - (waves - 1) * cores)
    whole_tasks = np.maximum(waves * task[0] - saved, task[0])
    slowest: Floats = np.maximum(total / cores, whole_tasks * (1 - w.streamed))
    return slowest

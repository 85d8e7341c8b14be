"""Counts what a schedule computes and moves. No fitted number enters here, so a fit counts only once.

The last axis of every array is the candidate. Before it come the operand and the kind of task, as in
`TaskShapes`, where they matter.
"""

from dataclasses import dataclass

import numpy as np

from search_spaces import L2, Schedule, Soc
from search_spaces.core_load import core_load
from search_spaces.dtypes import FRACTAL_ROWS
from search_spaces.schedule import Control, Split
from search_spaces.table import Floats, Ints
from tuner.cost_model.reuse import Reuse, count_reuse
from tuner.cost_model.task_shapes import TaskShapes, pair, pieces
from tuner.cost_model.transfers import Loads, Passes, Stores, count_loads, count_passes, count_stores

# From the per-pipe profiles in CANN's asc-devkit: the scalar cycles in a step of a hand-written kernel,
# and how much longer the same loops take with their bounds in memory.
_COMPILED_STEP_CYCLES = 56
_RUN_TIME_FACTOR = 1.6
_STEP_CYCLES = np.array([_COMPILED_STEP_CYCLES, _COMPILED_STEP_CYCLES * _RUN_TIME_FACTOR, 0])


@dataclass(frozen=True)
class Chip:
    mhz: float
    memory_rate: float
    l2_bytes: float
    cold: float


@dataclass(frozen=True)
class Compute:
    """For one task."""

    cube_cycles: Floats
    l0_cycles: Floats
    """By operand."""
    l0_single: Floats
    """1 for an operand with one L0 buffer."""
    steps: Floats
    tiles: Floats
    """Write-outs of an L0 tile."""
    calls: Floats
    scalar_cycles: Floats
    """Of a kernel that does not use the Matmul API."""
    api: Floats


@dataclass(frozen=True)
class Placement:
    """By core, kind of task and candidate: the tasks, and the sum of their K over the longest slice's."""

    tasks: Floats
    depth: Floats


@dataclass(frozen=True)
class Work:
    chip: Chip
    shapes: TaskShapes
    compute: Compute
    loads: Loads
    stores: Stores
    passes: Passes
    reuse: Reuse
    preload: Ints
    streamed: Floats
    placement: Placement | None
    """None where the block order is left open."""


def count_work(s: Schedule, soc: Soc, l2: L2, *, any_order: bool = False) -> Work:
    shapes = TaskShapes.of(s)
    loads = count_loads(s, soc, shapes)
    passes = count_passes(s, soc, shapes, loads)
    return Work(
        chip=Chip(soc.mhz, soc.memory_gb_s * 1e3 / soc.mhz, soc.l2_bytes, l2 == "cold"),
        shapes=shapes,
        compute=_count_compute(s, soc, shapes),
        loads=loads,
        stores=count_stores(s, shapes),
        passes=passes,
        reuse=count_reuse(s, shapes, loads, passes.workspace_bytes),
        preload=s.preload,
        streamed=(s.split == Split.STREAM) * 1.0,
        placement=None if any_order else _place(s, shapes),
    )


def _count_compute(s: Schedule, soc: Soc, shapes: TaskShapes) -> Compute:
    p, k = s.problem, shapes.k
    padded = pieces(shapes.sides, FRACTAL_ROWS) * FRACTAL_ROWS
    padded_k = pieces(k, p.c0) * p.c0
    l0_tiles = pieces(shapes.sides, pair(s.l0_m, s.l0_n))
    tiles = l0_tiles[0] * l0_tiles[1]
    l1_k = np.minimum(np.minimum(s.l1_ka, s.l1_kb), s.flush_k)
    l1_steps = np.floor(k / l1_k)
    steps = tiles * (l1_steps * pieces(l1_k, s.l0_k) + pieces(k - l1_steps * l1_k, s.l0_k))
    l0_rates = pair(soc.l0a_bytes_per_cycle, soc.l0b_bytes_per_cycle * (1 + p.sparse))
    return Compute(
        cube_cycles=padded[0] * padded[1] * (padded_k / soc.cube_rate(p)),
        l0_cycles=padded * l0_tiles[::-1] * (padded_k * p.in_bytes / l0_rates),
        l0_single=2 - np.minimum(pair(s.l0a_buffers, s.l0b_buffers), 2),
        steps=steps,
        tiles=tiles * shapes.flushes,
        calls=pieces(shapes.sides, pair(s.call_m, s.call_n)).prod(axis=0) * shapes.flushes,
        scalar_cycles=steps * _STEP_CYCLES[s.control],
        api=(s.control == Control.MATMUL_API) * 1.0,
    )


def _place(s: Schedule, shapes: TaskShapes) -> Placement:
    load = core_load(s)
    return Placement(load.tasks.transpose(1, 2, 0), load.depth.transpose(1, 2, 0) / shapes.k)

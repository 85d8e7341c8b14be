"""The model itself: one schedule's time, with one term for each pipe and each shared resource.

This module and those that it calls keep to the Python that numba takes, and `compiled.py` compiles them.
`p` is the problem and its chip, `q` the parameters, `s` a schedule's row and `g` its grid. Terms are in
cycles. They are written on a *sheet*, where the cores' sums and `explain` find them.
"""

import numpy as np

from search_spaces.block_order import tail_pieces
from search_spaces.core_load import BUSY, KINDS, LOAD_ROWS, PER_K, PER_TASK, add_up_cores
from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.schedule import Control, ScheduleRow, Split
from search_spaces.table import Floats
from tuner.cost_model.facts import Facts, Grid, grid_of, reloads
from tuner.cost_model.parameters import Parameters
from tuner.cost_model.reuse import reuse_of
from tuner.cost_model.transfers import Load, Passes, Store, load_of, passes_of, store_of

PIPES = ("cube", "l1_to_l0", "gm_to_l1", "write_out", "scalar")
"""The sheet's rows from `FIRST_PIPE` on, each by kind of task."""
SHARED_TERMS = ("memory", "pass_beside", "pass_before", "pass_after", "launch")
"""What belongs to no one core, along the sheet's row `SHARED`."""
ENDS, SHARED, FIRST_PIPE = range(LOAD_ROWS, LOAD_ROWS + 3)
SHEET_ROWS = FIRST_PIPE + len(PIPES)

# From the per-pipe profiles in CANN's asc-devkit: the scalar cycles in a step of a hand-written kernel,
# and how much longer the same loops take with their bounds in memory.
_COMPILED_STEP_CYCLES = 56
_RUN_TIME_FACTOR = 1.6


def time_us(p: Facts, q: Parameters, s: ScheduleRow, limit_us: float, place: bool, sheet: Floats) -> float:
    """Predict a time, in three steps of rising cost. Each gives no more than the next.

    The first is a rough bound, and the second assumes the best block order conceivable. The third, if
    `place` asks for it, puts the tasks on their cores. A step that reaches `limit_us` is the last.
    """
    g, launch = grid_of(p, s), _launch_us(q, s) * p.mhz
    loads_a = g.tiles_n * reloads(s, g.columns, s.task_n, s.a_span_n)
    loads_b = g.tiles_m * reloads(s, g.rows, s.task_m, s.b_span_m)
    bound_us = (launch + _least_cycles(p, q, s, g, loads_a, loads_b)) / p.mhz
    if bound_us >= limit_us:
        return float(bound_us)

    passes = passes_of(p, s, g)
    r = reuse_of(p, q, s, g, passes.workspace_bytes)
    a = load_of(p, q, s, g, p.a, p.m, s.l1_m, s.l1_ka, s.pad_a, loads_a, r.fetches_a, r.sharers_a, r.evicted)
    b = load_of(p, q, s, g, p.b, p.n, s.l1_n, s.l1_kb, s.pad_b, loads_b, r.fetches_b, r.sharers_b, r.evicted)
    _cost_tasks(p, q, s, g, a, b, store_of(p, q, s, g), sheet)
    rewritten = (g.flushes * s.split_k - 1) * ACCUMULATOR_BYTES * r.spilled * q.spill
    written = (r.evicted * p.out_bytes + rewritten) * p.batch * p.m * p.n
    memory = (a.memory_bytes + b.memory_bytes + written) / (p.memory_rate * q.memory_efficiency)
    before, beside, after = _vector_cycles(p, q, s, passes, r.evicted, loads_b)
    for column, cycles in enumerate((memory, beside, before, after, launch)):
        sheet[SHARED, column] = cycles

    serial, shared = launch + before + after, _eighth_power(memory) + _eighth_power(beside)
    slowest = _slowest_at_best(p, s, g, sheet) + sheet[ENDS, 0]
    hopeful_us = (serial + _eighth_root(_eighth_power(slowest) + shared)) / p.mhz
    if hopeful_us >= limit_us or not place:
        return float(hopeful_us)

    add_up_cores(p, s, sheet)
    slowest = 0.0
    for core in range(s.cores):
        slowest = max(slowest, sheet[BUSY, core] + sheet[ENDS, 0])
    return float((serial + _eighth_root(_eighth_power(slowest) + shared)) / p.mhz)


def _launch_us(q: Parameters, s: ScheduleRow) -> float:
    if s.control == Control.TRITON:
        return q.triton_launch_us
    if s.control == Control.MATMUL_API:
        return q.api_launch_us + (q.api_mixed_launch_us if s.mixed else 0.0)
    return q.launch_us + (q.mixed_launch_us if s.mixed else 0.0)


def _least_cycles(p: Facts, q: Parameters, s: ScheduleRow, g: Grid, loads_a: float, loads_b: float) -> float:
    """Give the busy cores' mean time for the multiplies alone, or for loads that all hit L2."""
    loaded = p.m * loads_a * p.a.stored_bytes + p.n * loads_b * p.b.stored_bytes
    loading = loaded * max(1 / q.hit_rate, g.active_cores / q.l2_read_rate) * (s.control != Control.TRITON)
    return float(max(p.m / p.cube_rate * p.n, loading) * p.k * p.batch / g.active_cores)


def _vector_cycles(
    p: Facts, q: Parameters, s: ScheduleRow, passes: Passes, evicted: float, loads_b: float
) -> tuple[float, float, float]:
    """Give the vector cores' time before, beside and after the cubes' work."""
    cores = s.cores * p.vectors_per_core
    rate = cores * q.vector_rate
    # A padding pass reads and writes equally much, and only its reads are cold.
    missed, overlong = max(evicted, p.cold / 2), max(p.a.stride, p.b.stride) > p.longest_stride
    memory_rate = p.memory_rate * (q.pass_efficiency if overlong else q.memory_efficiency)
    widened = s.widen_b * loads_b * p.n * p.k * p.batch
    return (
        passes.before_bytes * max(1 / rate, missed / memory_rate),
        passes.beside_bytes / rate + widened / (cores * q.widen_rate),
        passes.after_bytes / rate + passes.slices_summed * q.reduce_cycles,
    )


def _eighth_power(cycles: float) -> float:
    """Prepare a term for the 8-norm, by which terms overlap: a little over the longest of them."""
    cycles *= cycles
    cycles *= cycles
    return cycles * cycles


def _eighth_root(power: float) -> float:
    return float(np.sqrt(np.sqrt(np.sqrt(power))))


def _cost_tasks(
    p: Facts, q: Parameters, s: ScheduleRow, g: Grid, a: Load, b: Load, store: Store, sheet: Floats
) -> None:
    """Write each kind of task's pipes on the sheet, and its time with them overlapped as buffers allow."""
    last_rows, last_columns = p.m - (g.tiles_m - 1) * g.rows, p.n - (g.tiles_n - 1) * g.columns
    down, across = tail_pieces(p, s, int(g.cut)) if s.split == Split.TAIL else (1, 1)
    padded_k, depth = np.ceil(g.k / p.c0) * p.c0, min(min(s.l1_ka, s.l1_kb), s.flush_k)
    l1_steps = np.floor(g.k / depth)
    k_steps = l1_steps * np.ceil(depth / s.l0_k) + np.ceil((g.k - l1_steps * depth) / s.l0_k)
    single_a, single_b = s.l1a_buffers < 2, s.l1b_buffers < 2
    single_l0a, single_l0b = s.l0a_buffers < 2, s.l0b_buffers < 2
    exposed = 0.0 if s.preload else q.first_load_exposed

    for kind in range(2 * KINDS if s.split == Split.TAIL else KINDS):
        twin = kind & ~((last_rows == g.rows) + 2 * (last_columns == g.columns))
        if twin != kind:  # An edge that is whole.
            sheet[PER_TASK, kind], sheet[PER_K, kind] = sheet[PER_TASK, twin], sheet[PER_K, twin]
            for pipe in range(FIRST_PIPE, SHEET_ROWS):
                sheet[pipe, kind] = sheet[pipe, twin]
            continue
        rows, columns = last_rows if kind & 1 else g.rows, last_columns if kind & 2 else g.columns
        if kind >= KINDS:
            rows, columns = np.ceil(rows / down), np.ceil(columns / across)

        padded_rows = np.ceil(rows / FRACTAL_ROWS) * FRACTAL_ROWS
        padded_columns = np.ceil(columns / FRACTAL_ROWS) * FRACTAL_ROWS
        l0_down, l0_across = np.ceil(rows / s.l0_m), np.ceil(columns / s.l0_n)
        steps, tiles = l0_down * l0_across * k_steps, l0_down * l0_across * g.flushes
        cube = padded_rows * padded_columns * padded_k / p.cube_rate + steps * q.mmad_cycles
        to_l0a = padded_rows * l0_across * padded_k * p.in_bytes / p.a.l0_rate
        to_l0b = padded_columns * l0_down * padded_k * p.in_bytes / p.b.l0_rate
        to_l0 = to_l0a + to_l0b + steps * q.l0_copy_cycles

        reloads_a, reloads_b = (
            reloads(s, columns, s.task_n, s.a_span_n),
            reloads(s, rows, s.task_m, s.b_span_m),
        )
        blocks_a, blocks_b = np.ceil(rows / s.l1_m) * reloads_a, np.ceil(columns / s.l1_n) * reloads_b
        load_a = rows * reloads_a * a.per_line + blocks_a * a.per_block
        load_b = columns * reloads_b * b.per_line + blocks_b * b.per_block
        write_out = rows * (columns * store.per_element + l0_across * store.per_row) + tiles * q.store_cycles

        scalar = steps * _COMPILED_STEP_CYCLES * (_RUN_TIME_FACTOR if s.control == Control.RUN_TIME else 1.0)
        if s.control == Control.MATMUL_API:
            copies = blocks_a * a.copies + blocks_b * b.copies
            scalar = steps * q.api_step_cycles + copies * q.api_copy_cycles + tiles * q.api_tile_cycles
        elif s.control == Control.TRITON:
            load_a, load_b = load_a * q.triton_load_factor, load_b * q.triton_load_factor
            load_a += a.copies * q.triton_step_cycles

        # A single L0A or L0B buffer stalls the cube for its copy, and a single L0C for the write-out.
        stalled = cube + to_l0a * single_l0a + to_l0b * single_l0b
        stalled += steps * q.l0_sync_cycles * (single_l0a or single_l0b)
        if s.l0c_buffers < 2:
            hidden = max(stalled, scalar) * tiles / steps * s.unit_flag * q.unit_flag_steps
            stalled += max(write_out - hidden, 0.0)

        # A single L1 buffer exposes its operand's load, and the other's first block at each reload.
        serial = load_a * single_a + load_b * single_b
        first = 0.0 if single_a else load_a * a.first_share / blocks_a
        first += 0.0 if single_b else load_b * b.first_share / blocks_b
        streaming = max(load_a + load_b - serial - first * exposed, 0.0)
        if single_a or single_b:
            calls = np.ceil(rows / s.call_m) * np.ceil(columns / s.call_n) * g.flushes
            serial += first * calls * min(min(reloads_a, reloads_b), 1.0) * q.reload_exposed
        elif s.control == Control.MATMUL_API and b.copies < a.copies:
            # The API queues B's load behind A's, so a deeper B has only one of A's steps in which to arrive.
            stalled += max(load_b + (load_a - stalled) * b.copies / a.copies, 0.0)
        powers = 0.0  # Within a core the pipes overlap better, by the 16-norm.
        for cycles in (stalled, to_l0, streaming, write_out, scalar):
            powers += _eighth_power(cycles * cycles)
        sheet[PER_TASK, kind] = first * exposed
        sheet[PER_K, kind] = (np.sqrt(_eighth_root(powers)) + serial) / g.k
        for pipe, cycles in enumerate((cube, to_l0, load_a + load_b, write_out, scalar)):
            sheet[FIRST_PIPE + pipe, kind] = cycles
        if kind == 0:  # A core's pipeline fills once and drains once.
            sheet[ENDS, 0] = first * (1 - exposed) + write_out / tiles * q.drain_exposed


def _slowest_at_best(p: Facts, s: ScheduleRow, g: Grid, sheet: Floats) -> float:
    """Give the slowest core's time if the short edge tasks fell to just the cores that have one task more."""
    mean_k, total, shortest = p.k / s.split_k, 0.0, np.inf
    for kind in range(KINDS):
        count = (1.0 if kind & 1 else g.tiles_m - 1) * (1.0 if kind & 2 else g.tiles_n - 1)
        cycles = sheet[PER_TASK, kind] + mean_k * sheet[PER_K, kind]
        total, shortest = total + count * s.split_k * p.batch * cycles, min(shortest, cycles)
    full, waves = sheet[PER_TASK, 0] + mean_k * sheet[PER_K, 0], np.ceil(g.tasks / g.active_cores)
    if g.cut and s.split == Split.STREAM:
        steps = np.ceil(p.k / s.split_unit)
        return float(total / g.tasks * (waves - 1 + np.ceil(g.cut * steps / s.cores) / steps))
    if g.cut:
        piece = sheet[PER_TASK, KINDS] + p.k * sheet[PER_K, KINDS]
        return float(total / g.tasks * (waves - 1 + piece / full))
    saved = (g.tasks * full - total) / (g.tasks - (waves - 1) * g.active_cores)
    # Under every order, the first core starts with a full task, and none has more tasks than it.
    first_core = sheet[PER_TASK, 0] + g.k * sheet[PER_K, 0] + (waves - 1) * shortest * (s.split_k == 1)
    return float(max(max(total / g.active_cores, waves * full - saved), first_core))

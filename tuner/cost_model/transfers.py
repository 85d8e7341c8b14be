"""What it costs to move data between global memory and the cores. Costs are in cube cycles."""

from typing import NamedTuple

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.schedule import Finish, Padding, ScheduleRow, Split
from tuner.cost_model.facts import Facts, Grid, Operand
from tuner.cost_model.parameters import Parameters

LINE_BYTES = 512
_FAST_ALIGNMENT = 256
_CONFLICT_FREE_STRIDE, _WORST_STRIDE = 8192, 131072
_BURST_BYTES, _QUEUED_ROWS = 64, 512
"""Whole rows under a burst were seen to crawl in copies of 2,048 rows, and not in those of 384."""
_WORKSPACE_ROW_ALIGNMENT = 256
# Measured on one core (Ascend/mskpp): the write-out's plateau, and a lone short load.
_WRITE_OUT_RATE = 114
_LONE_COPY_CYCLES = 170


class Load(NamedTuple):
    """One operand's way into L1 (MTE2), over the whole K of a task."""

    per_line: float
    """For each row of A, or column of B."""
    per_block: float
    """For each L1 block of them."""
    copies: float
    """For each such block."""
    first_share: float
    """Of a block's K, the part in its first copy."""
    memory_bytes: float
    """What the whole kernel reads of it from memory."""


class Store(NamedTuple):
    """The write-out (FixPipe)."""

    per_element: float
    per_row: float


class Passes(NamedTuple):
    """The bytes that all vector cores move before, beside and after the cubes' work."""

    before_bytes: float
    beside_bytes: float
    after_bytes: float
    slices_summed: float
    workspace_bytes: float


def _lowest_bit(bits: int) -> float:
    return float(bits & -bits)


def _doublings(low: float, high: float) -> float:
    """Count the doublings from one power of two up to another."""
    count = 0.0
    while low < high:
        low, count = 2 * low, count + 1
    return count


def load_of(
    p: Facts,
    q: Parameters,
    s: ScheduleRow,
    g: Grid,
    x: Operand,
    whole: int,
    l1_side: int,
    l1_k: int,
    padding: int,
    loads: float,
    fetches: float,
    sharers: float,
    evicted: float,
) -> Load:
    """Cost operand `x`, whose other side than K is `whole`. The cores load all of it `loads` times."""
    depth = float(min(l1_k, s.flush_k))
    copies = np.ceil(g.k / depth)
    in_rows = x.in_rows > 0 and padding != Padding.NZ
    strided = in_rows and padding == Padding.NONE
    element = min(x.stored_bytes, p.in_bytes)
    row = min(depth if x.along_k else float(l1_side), x.stride)
    row_bytes, broken = row * element, strided and row < x.stride
    pitch = int(np.ceil(x.stride * element)) if strided else LINE_BYTES
    alignment = _lowest_bit(LINE_BYTES | pitch | int(np.ceil(row_bytes)) * broken)
    conflict = _doublings(float(_CONFLICT_FREE_STRIDE), _lowest_bit(_WORST_STRIDE | pitch))
    straddles = row_bytes > alignment
    misalignment = _doublings(alignment, float(_FAST_ALIGNMENT)) * straddles
    # The rest of the lines that a row touches, over its own bytes.
    spare = (LINE_BYTES - min(alignment, row_bytes)) / row_bytes * broken
    waste = 1 + spare * (q.straddled_line_waste if straddles else q.short_row_waste)
    waste *= 1 + q.memory_conflict * np.sqrt(conflict) * evicted * g.active_cores / p.chip_cores

    # Cores that share a block wait for its one fetch, unless each starts at another K.
    waiting = 1 / min(sharers, copies) if s.shuffle_k else 1 / sharers + q.sharer_wait * (1 - 1 / sharers)
    missed = min(fetches * sharers / loads, 1.0) * waiting
    line_bytes = g.k * (x.loaded_bytes if s.widen_b else x.stored_bytes)
    hits = line_bytes / q.hit_rate * (1 + q.stride_conflict * conflict)
    hits *= 1 + (q.load_misalignment if broken else q.unbroken_misalignment) * misalignment
    waits = line_bytes * missed * waste / q.miss_rate

    row_cycles = q.row_cycles + q.misaligned_row_cycles * misalignment
    if strided and not broken:
        copied = min(whole, l1_side) if x.along_k else min(depth, g.k)
        row_cycles = q.narrow_row_cycles * max(1 - _QUEUED_ROWS / copied, 0.0) * (pitch < _BURST_BYTES)
    rows = (copies if x.along_k else g.k / min(l1_side, x.stride)) * in_rows
    warm = max(hits + rows * row_cycles, rows * q.least_row_cycles * broken)
    # A row along K goes on where the last copy stopped, so it is set up while memory is still being read.
    alone = max(warm, hits + waits) if x.along_k else warm + waits
    per_line = max(alone, line_bytes * g.active_cores / q.l2_read_rate)
    per_block = copies * (q.copy_cycles + missed * q.miss_cycles)
    if strided and x.stride > p.longest_stride:
        # The stride overflows its 16-bit field, so each row needs an instruction of its own.
        per_line += rows * _LONE_COPY_CYCLES
    memory_bytes = x.stored_bytes * whole * p.k * p.batch * fetches * waste
    return Load(per_line, per_block, copies, min(depth / g.k, 1.0), memory_bytes)


def store_of(p: Facts, q: Parameters, s: ScheduleRow, g: Grid) -> Store:
    """Cost the write-out: at the core's own rate or its share of L2's, and more for parts of lines."""
    if s.finish == Finish.DEQUANTISE and p.writes_to_ub:
        return Store(ACCUMULATOR_BYTES / _WRITE_OUT_RATE, 0.0)
    to_workspace = s.finish != Finish.NONE and s.split != Split.STREAM
    element = ACCUMULATOR_BYTES if to_workspace else int(p.out_bytes)
    # A workspace that the cubes fill tile by tile has rows of its own length, and padded.
    own_rows = s.finish == Finish.REDUCE_EACH or s.finish == Finish.DEQUANTISE
    pitch = (int(g.columns) if own_rows else p.n) * element
    if s.finish > Finish.REDUCE:
        pitch = -(-pitch // _WORKSPACE_ROW_ALIGNMENT) * _WORKSPACE_ROW_ALIGNMENT
    offsets = LINE_BYTES | pitch * (s.pad_c == Padding.NONE) | s.l0_n * element * (s.l0_n < p.n)
    misalignment = np.sqrt(_doublings(_lowest_bit(offsets), float(LINE_BYTES)) / 4) * p.out_in_rows
    per_byte = max(1 / _WRITE_OUT_RATE, g.active_cores / q.l2_write_rate)
    per_byte *= 1 + q.store_misalignment * misalignment
    # Every flush but the first adds to what is there.
    flushes = 1 + (g.flushes - 1) * q.atomic_factor
    return Store(per_byte * element * flushes, q.store_row_cycles * p.out_in_rows * g.flushes)


def passes_of(p: Facts, s: ScheduleRow, g: Grid) -> Passes:
    """Count the vector cores' work: padding, and whatever finishes the cubes' accumulators."""
    outputs = float(p.batch) * p.m * p.n
    accumulators, slices = outputs * s.split_k * ACCUMULATOR_BYTES, float(s.split_k)
    tile = g.rows * g.columns * ACCUMULATOR_BYTES
    wave = tile * g.active_cores
    if s.split == Split.STREAM:
        accumulators, slices = (wave + tile * g.cut, np.ceil(s.cores / g.cut)) if g.cut else (0.0, 0.0)

    after, workspace = 0.0, 0.0
    if s.finish == Finish.REDUCE:
        after, workspace = accumulators, accumulators
    elif s.finish == Finish.REDUCE_EACH:
        after, workspace = wave, 2 * wave
    elif s.finish == Finish.CAST:
        after, workspace = wave * min(s.l1_m / g.rows, 1.0), accumulators
    elif s.finish == Finish.DEQUANTISE and p.writes_to_ub:
        accumulators, after = outputs * p.out_bytes, wave * p.out_bytes / ACCUMULATOR_BYTES
    elif s.finish == Finish.DEQUANTISE:
        after, workspace = tile * s.cores, 2 * wave

    padded_a, padded_b = s.pad_a != Padding.NONE, s.pad_b != Padding.NONE
    padded = (p.a.stored_bytes * p.m * padded_a + p.b.stored_bytes * p.n * padded_b) * p.k * p.batch
    padded_output = outputs * p.out_bytes * (s.pad_c != Padding.NONE)
    return Passes(
        2 * padded,
        accumulators * (s.finish > Finish.REDUCE),
        2 * padded_output + after,
        slices * (s.finish == Finish.REDUCE or s.finish == Finish.REDUCE_EACH),
        padded + padded_output + workspace,
    )

"""Counts the traffic between the cores and global memory. Axes are as in `TaskShapes`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from search_spaces import Schedule, Soc
from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.schedule import Finish, Padding, Split
from search_spaces.soc import ARCH_950
from search_spaces.table import Floats, Ints
from tuner.cost_model.task_shapes import TaskShapes, pair, pieces

LINE_BYTES = 512
_FAST_ALIGNMENT = 256
_CONFLICT_FREE_STRIDE = 8192
_LONGEST_STRIDE = 65535
_WORKSPACE_ROW_ALIGNMENT = 256
_MX_SCALE_BYTES = 1 / 32
_SPARSE_SHARE = 1 / 2 + 1 / 8
"""Half of B's values, and their index."""


@dataclass(frozen=True)
class Loads:
    """For each operand of one task."""

    bytes: Floats
    rows: Floats
    copies: Floats
    lone_rows: Floats
    """Rows that need an instruction each, since the stride overflows its 16-bit field."""
    reloads: Floats
    first_share: Floats
    """Of the task's loads, the first copy."""
    single: Floats
    """1 for an operand with one L1 buffer."""
    misalignment: Floats
    """Halvings of the rows' alignment below 256 B."""
    straddles: Floats
    """1 where a row is longer than its alignment, so that the copy engine cuts it up."""
    line_waste: Floats
    """Bytes of the whole lines that a row touches, over its own."""
    conflict: Floats
    """Doublings of the stride's alignment above 8 KiB: such rows fall on few channels."""
    padded: Floats
    operand_bytes: Floats
    """Of the whole operand."""


@dataclass(frozen=True)
class Stores:
    """For one task."""

    bytes: Floats
    rows: Floats
    misalignment: Floats
    """From 0 for whole lines to 1 for rows aligned to 32 B."""
    single: Floats
    """1 where L0C has one buffer."""
    unit_flag: Ints
    output_bytes: float
    """Of the whole output."""


@dataclass(frozen=True)
class Passes:
    """The bytes that all vector cores move before, beside and after the cubes' work."""

    before_bytes: Floats
    beside_bytes: Floats
    after_bytes: Floats
    slices_summed: Floats
    vector_cores: Floats
    mixed: Ints
    workspace_bytes: Floats


def _alignment(*offsets: ArrayLike, most: int = LINE_BYTES) -> Floats:
    """The largest power of two, up to `most`, that divides all of these byte counts."""
    bits: Ints = np.array(most)
    for offset in offsets:
        bits = bits | np.ceil(offset).astype(np.int64)
    return (bits & -bits).astype(np.float64)


def count_loads(s: Schedule, soc: Soc, shapes: TaskShapes) -> Loads:
    p, sides, k = s.problem, shapes.sides, shapes.k
    element = pair(1, _SPARSE_SHARE if p.sparse else 1) * (p.in_bytes + (p.quant == "mx") * _MX_SCALE_BYTES)
    l1_side, l1_k = pair(s.l1_m, s.l1_n), np.minimum(pair(s.l1_ka, s.l1_kb), s.flush_k)
    reloads = pieces(sides[::-1], pair(s.a_span_n, s.b_span_m))
    blocks, k_steps = pieces(sides, l1_side) * reloads, pieces(k, l1_k)

    padding = pair(s.pad_a, s.pad_b)
    in_rows = pair(p.format_a == "nd", p.format_b == "nd") * (padding != Padding.NZ)
    strided = in_rows * (padding == Padding.NONE)
    along_k, stride = pair(not p.trans_a, p.trans_b), pair(p.a_stride, p.b_stride)
    rows = np.where(along_k, sides * reloads * k_steps, blocks * k) * in_rows
    row = np.minimum(np.where(along_k, l1_k, l1_side), stride)
    row_bytes, stride_bytes, partial = (
        row * p.in_bytes,
        stride * p.in_bytes * strided,
        strided * (row < stride),
    )
    alignment = _alignment(stride_bytes, row_bytes * partial)
    return Loads(
        bytes=sides * reloads * (k * element),
        rows=rows,
        copies=blocks * k_steps,
        lone_rows=rows * (strided * (stride > _LONGEST_STRIDE) * (soc.arch != ARCH_950)),
        reloads=reloads[:, :1],
        first_share=np.minimum(l1_k / k, 1) / blocks,
        single=2 - np.minimum(pair(s.l1a_buffers, s.l1b_buffers), 2),
        misalignment=np.log2(np.maximum(_FAST_ALIGNMENT / alignment, 1)),
        straddles=np.where(row_bytes > alignment, 1.0, 0.0),
        line_waste=1 + partial * (LINE_BYTES - np.minimum(alignment, row_bytes)) / row_bytes,
        conflict=np.log2(np.maximum(_alignment(stride_bytes, most=2**16) / _CONFLICT_FREE_STRIDE, 1))
        * strided,
        padded=np.minimum(padding, 1),
        operand_bytes=pair(p.m, p.n) * element * (float(p.k) * p.batch),
    )


def count_stores(s: Schedule, shapes: TaskShapes) -> Stores:
    p, (rows, columns) = s.problem, shapes.sides
    to_workspace = (s.finish != Finish.NONE) & (s.split != Split.STREAM)
    element = np.where(to_workspace, ACCUMULATOR_BYTES, p.out_bytes)
    # A workspace that the cubes fill tile by tile has rows of its own length, and padded.
    own_rows = (s.finish == Finish.REDUCE_EACH) | (s.finish == Finish.DEQUANTISE)
    row_bytes = np.where(own_rows, columns[0], p.n) * element
    padded = (s.finish > Finish.REDUCE) | (s.pad_c != Padding.NONE)
    stride = np.where(
        padded, pieces(row_bytes, _WORKSPACE_ROW_ALIGNMENT) * _WORKSPACE_ROW_ALIGNMENT, row_bytes
    )
    alignment = _alignment(stride * (s.pad_c == Padding.NONE), s.l0_n * element * (s.l0_n < p.n))
    in_rows = p.format_c == "nd"
    return Stores(
        bytes=rows * columns * (shapes.flushes * element),
        rows=rows * pieces(columns, s.l0_n) * (shapes.flushes * in_rows),
        misalignment=np.sqrt(np.log2(LINE_BYTES / alignment) / 4) * in_rows,
        single=np.where(s.l0c_buffers < 2, 1.0, 0.0),
        unit_flag=s.unit_flag,
        output_bytes=float(p.batch * p.m * p.n * p.out_bytes),
    )


def count_passes(s: Schedule, soc: Soc, shapes: TaskShapes, loads: Loads) -> Passes:
    p, (rows, columns) = s.problem, shapes.sides[:, 0]
    outputs = float(p.batch * p.m * p.n)
    accumulators = s.split_k.astype(np.float64) * (outputs * ACCUMULATOR_BYTES)
    tile = rows * columns * ACCUMULATOR_BYTES
    wave = tile * shapes.active_cores
    slices = s.split_k * 1.0
    if (streamed := s.split == Split.STREAM).any():
        cut = s.tiles % s.cores
        accumulators = np.where(streamed, (cut > 0) * (wave + tile * cut), accumulators)
        slices = np.where(streamed, (cut > 0) * pieces(s.cores, np.maximum(cut, 1)), slices)

    def by_finish(*, reduce: Floats, reduce_each: Floats, cast: Floats, dequantise: Floats) -> Floats:
        chosen: Floats = np.choose(s.finish, [np.zeros(len(s)), reduce, reduce_each, cast, dequantise])
        return chosen

    padded_bytes = (loads.operand_bytes * loads.padded).sum(axis=(0, 1))
    padded_output = outputs * p.out_bytes * (s.pad_c != Padding.NONE)
    last_block = wave * np.minimum(s.l1_m / rows, 1)
    return Passes(
        before_bytes=2 * padded_bytes,
        beside_bytes=accumulators * (s.finish > Finish.REDUCE),
        after_bytes=2 * padded_output
        + by_finish(reduce=accumulators, reduce_each=wave, cast=last_block, dequantise=tile * s.cores),
        slices_summed=slices * ((s.finish == Finish.REDUCE) | (s.finish == Finish.REDUCE_EACH)),
        vector_cores=s.cores * soc.vector_cores / soc.cube_cores,
        mixed=s.mixed,
        workspace_bytes=padded_bytes
        + padded_output
        + by_finish(reduce=accumulators, reduce_each=2 * wave, cast=accumulators, dequantise=2 * wave),
    )

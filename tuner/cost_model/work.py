"""Counts what a schedule moves and computes. No fitted number enters here, so a fit counts only once."""

from dataclasses import dataclass

import numpy as np

from search_spaces import L2, Schedule, Soc
from search_spaces.core_load import core_load
from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.schedule import Control, Finish, Padding, Split
from search_spaces.table import Floats
from tuner.cost_model.reuse import Reuse, reuse

LINE_BYTES = 512
_LONGEST_STRIDE = 65535


@dataclass(frozen=True)
class Work:
    """The last axis is the candidate. Before it come the operand (A, B), the core and the kind of task."""

    mhz: Floats
    memory_rate: Floats
    l2_bytes: Floats
    cold: Floats
    active: Floats
    vector_cores: Floats
    cube_cycles: Floats
    steps: Floats
    flushes: Floats
    calls: Floats
    l0_cycles: Floats
    l0_single: Floats
    load_bytes: Floats
    load_rows: Floats
    load_copies: Floats
    first_share: Floats
    l1_single: Floats
    load_misalignment: Floats
    operand_bytes: Floats
    line_waste: Floats
    reuse: Reuse
    shuffled: Floats
    store_bytes: Floats
    store_misalignment: Floats
    store_serial: Floats
    l0c_single: Floats
    output_bytes: Floats
    preload: Floats
    api: Floats
    mixed: Floats
    before_bytes: Floats
    beside_bytes: Floats
    after_bytes: Floats
    tiles: Floats
    tasks: Floats | None
    depth: Floats | None


def count_work(s: Schedule, soc: Soc, l2: L2, *, any_order: bool = False) -> Work:
    p = s.problem
    e = p.in_bytes
    one = np.ones(len(s))
    cd = lambda a, b: np.ceil(a / b)
    sides = np.array([[p.m], [p.n]], dtype=float)
    full = np.minimum(np.stack([s.task_m, s.task_n]), sides)
    tail = sides - (np.stack([s.tiles_m, s.tiles_n]) - 1) * full
    extent = np.stack(
        [np.stack([full[0], tail[0], full[0], tail[0]]), np.stack([full[1], full[1], tail[1], tail[1]])]
    )
    k = s.longest_k.astype(float)
    padded = cd(extent, FRACTAL_ROWS) * FRACTAL_ROWS
    pk = cd(k, p.c0) * p.c0
    l0 = np.stack([s.l0_m, s.l0_n])[:, None]
    l1 = np.stack([s.l1_m, s.l1_n])[:, None]
    l1_k = np.stack([s.l1_ka, s.l1_kb])
    l0_tiles = cd(extent, l0)
    unit = np.minimum(l1_k.min(axis=0), s.flush_k)
    k_steps = k // unit * cd(unit, s.l0_k) + cd(k % unit, s.l0_k)
    tiles = l0_tiles[0] * l0_tiles[1]
    slices = cd(k, s.flush_k)
    reloads = cd(extent[::-1], np.stack([s.a_span_n, s.b_span_m])[:, None])
    load_bytes = extent * reloads * (k * e)
    copies_k = cd(k, np.minimum(l1_k, s.flush_k))
    blocks = cd(extent, l1)
    along_k = np.array([not p.trans_a, p.trans_b])[:, None]
    pad = np.stack([s.pad_a, s.pad_b])
    nd = np.array([p.format_a == "nd", p.format_b == "nd"])[:, None] & (pad != Padding.NZ)
    rows = np.where(along_k[:, None], extent * copies_k[:, None], blocks * k) * reloads * nd[:, None]
    stride = np.array([[p.a_stride], [p.b_stride]])
    row = np.minimum(np.where(along_k, l1_k, l1[:, 0]), stride)
    stride_bytes = np.where(pad > 0, LINE_BYTES, np.ceil(stride * e)).astype(np.int64)
    row_bytes = np.ceil(row * e).astype(np.int64)
    grain = stride_bytes | np.where(row < stride, row_bytes, 0) | LINE_BYTES
    grain &= -grain
    store_size = np.where((s.finish > 0), ACCUMULATOR_BYTES, p.out_bytes)
    store_grain = (
        np.where(
            (s.finish == Finish.NONE) & (s.pad_c == 0) | (s.finish == Finish.REDUCE), p.n * store_size, 0
        )
        | np.where(s.l0_n < p.n, s.l0_n * store_size, 0)
        | LINE_BYTES
    )
    store_grain &= -store_grain
    operand_bytes = sides * (p.k * e * p.batch) * one
    outputs = float(p.m * p.n * p.batch)
    task_out = full[0] * full[1]
    active = np.minimum(s.cores, np.where(s.split == Split.STREAM, s.cores, s.task_count)).astype(float)
    workspace = (operand_bytes * (pad > 0)).sum(axis=0) + np.select(
        [s.finish == Finish.REDUCE, s.finish == Finish.CAST, s.finish > 0],
        [4 * outputs * s.split_k, 4 * outputs, 8 * task_out * active],
        0,
    )
    beside = np.select(
        [s.finish == Finish.REDUCE_EACH, s.finish > Finish.REDUCE_EACH],
        [4 * outputs * s.split_k, 4 * outputs],
        0,
    )
    after = np.select(
        [s.finish == Finish.REDUCE, s.finish == Finish.REDUCE_EACH, s.finish > 0],
        [
            np.where(s.split == Split.STREAM, 8 * task_out * active, 4 * outputs * s.split_k),
            4 * task_out * s.split_k,
            4 * np.minimum(full[0], s.l1_m) * full[1] * s.cores,
        ],
        0,
    ) + outputs * p.out_bytes * (s.pad_c > 0)
    load = None if any_order else core_load(s)
    tm, tn = s.tiles_m - 1.0, s.tiles_n - 1.0
    return Work(
        mhz=soc.mhz * one,
        memory_rate=soc.memory_gb_s * 1e3 / soc.mhz * one,
        l2_bytes=soc.l2_bytes * one,
        cold=(l2 == "cold") * one,
        active=active,
        vector_cores=2.0 * s.cores,
        cube_cycles=padded[0] * padded[1] * pk / soc.cube_rate(p),
        steps=tiles * k_steps,
        flushes=tiles * slices,
        calls=cd(extent[0], s.call_m) * cd(extent[1], s.call_n) * slices,
        l0_cycles=padded
        * l0_tiles[::-1]
        * (pk * e)
        / np.array([soc.l0a_bytes_per_cycle, soc.l0b_bytes_per_cycle])[:, None, None],
        l0_single=np.stack([s.l0a_buffers, s.l0b_buffers]) < 2,
        load_bytes=load_bytes,
        load_rows=rows,
        load_copies=blocks * reloads * copies_k[:, None],
        first_share=np.minimum(l1_k / k, 1)[:, None] / (blocks * reloads),
        l1_single=np.stack([s.l1a_buffers, s.l1b_buffers]) < 2,
        load_misalignment=np.maximum(np.log2(256 / grain), 0) * nd,
        operand_bytes=operand_bytes,
        line_waste=np.where(
            nd & (row < stride), (row_bytes + LINE_BYTES - np.minimum(grain, row_bytes)) / row_bytes, 1
        ),
        reuse=reuse(s, reloads[:, 0], workspace),
        shuffled=s.shuffle_k * one,
        store_bytes=extent[0] * extent[1] * slices * store_size,
        store_misalignment=np.log2(LINE_BYTES / store_grain) / 4,
        store_serial=(s.unit_flag == 0) & (s.l0c_buffers < 2),
        l0c_single=s.l0c_buffers < 2,
        output_bytes=outputs * p.out_bytes * one,
        preload=s.preload * one,
        api=(s.control == Control.MATMUL_API) * one,
        mixed=s.mixed * one,
        before_bytes=2 * (operand_bytes * (pad > 0)).sum(axis=0),
        beside_bytes=beside,
        after_bytes=after,
        tiles=np.stack([tm * tn, tn, tm, one]) * s.split_k * p.batch,
        tasks=None if load is None else load.tasks.transpose(1, 2, 0),
        depth=None if load is None else load.depth.transpose(1, 2, 0) / k,
    )

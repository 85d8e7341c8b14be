"""What the compiled model is told of a problem and its chip, and how a schedule cuts the problem up."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from search_spaces import L2, Problem, Soc
from search_spaces.schedule import ScheduleRow, Split
from search_spaces.soc import ARCH_950

Facts = Any
"""One record of `FACTS`."""
Operand = Any
"""The field `a` or `b` of such a record."""

_MX_SCALE_BYTES = 1 / 32
_SPARSE_SHARE = 1 / 2 + 1 / 8
"""Half of B's values, and their index."""
_LONGEST_STRIDE = 65535


def _floats(*names: str) -> list[tuple[str, Any]]:
    return [(name, np.float64) for name in names]


_OPERAND = np.dtype(_floats("stored_bytes", "loaded_bytes", "l0_rate", "stride", "along_k", "in_rows"))
"""Bytes are those of one element in memory and on its way into L1. `along_k` says that rows run along K."""
FACTS = np.dtype(
    [
        *((name, np.int64) for name in ("m", "n", "k", "batch")),
        ("a", _OPERAND),
        ("b", _OPERAND),
        *_floats("in_bytes", "out_bytes", "out_in_rows", "c0", "cold"),
        *_floats("cube_rate", "mhz", "memory_rate", "l2_bytes", "vectors_per_core", "chip_cores"),
        *_floats("longest_stride", "writes_to_ub"),
    ]
)


@lru_cache(16)
def facts_of(soc: Soc, l2: L2, p: Problem) -> NDArray[Any]:
    """Give an array of one record. `p` is the problem as a schedule states it."""
    scale = _MX_SCALE_BYTES if p.quant == "mx" else 0
    a_bytes, share = p.in_bytes + scale, _SPARSE_SHARE if p.sparse else 1
    a = a_bytes, a_bytes, soc.l0a_bytes_per_cycle, p.a_stride, not p.trans_a, p.format_a == "nd"
    b_bytes = (p.weight_bytes + scale) * share, a_bytes * share
    b = *b_bytes, soc.l0b_bytes_per_cycle * (1 + p.sparse), p.b_stride, p.trans_b, p.format_b == "nd"
    problem = p.m, p.n, p.k, p.batch, a, b, p.in_bytes, p.out_bytes, p.format_c == "nd", p.c0
    rates = soc.cube_rate(p), soc.mhz, soc.memory_gb_s * 1e3 / soc.mhz
    longest_stride = np.inf if soc.arch == ARCH_950 else _LONGEST_STRIDE
    chip = (
        *rates,
        soc.l2_bytes,
        soc.vector_cores / soc.cube_cores,
        soc.chip_cores,
        longest_stride,
        soc.arch == ARCH_950,
    )
    return np.array([(*problem, l2 == "cold", *chip)], dtype=FACTS)


class Grid(NamedTuple):
    """All floats, which neither overflow nor divide as slowly as integers."""

    tiles_m: float
    tiles_n: float
    rows: float
    columns: float
    """Of a full task."""
    k: float
    """Of the longest slice."""
    flushes: float
    """How often a task writes out each of its tiles."""
    tasks: float
    active_cores: float
    cut: float
    """The tiles of a partial last wave, where they are shared out."""


def grid_of(p: Facts, s: ScheduleRow) -> Grid:
    """Cut the problem into tasks."""
    tiles_m, tiles_n = np.ceil(p.m / s.task_m), np.ceil(p.n / s.task_n)
    k = min(np.ceil(np.ceil(p.k / s.split_unit) / s.split_k) * s.split_unit, p.k)
    tasks = tiles_m * tiles_n * s.split_k * p.batch
    cut = tasks - np.floor(tasks / s.cores) * s.cores if s.split >= Split.STREAM else 0.0
    active_cores = float(s.cores) if s.split >= Split.STREAM else min(tasks, s.cores)
    rows, columns = float(min(s.task_m, p.m)), float(min(s.task_n, p.n))
    return Grid(tiles_m, tiles_n, rows, columns, k, np.ceil(k / s.flush_k), tasks, active_cores, cut)


def reloads(s: ScheduleRow, side: float, task_side: int, span: int) -> float:
    """Give how often a task loads one operand, where a load serves `span` of the task's other side."""
    return float(task_side / span if s.k_outermost and span > task_side else np.ceil(side / span))

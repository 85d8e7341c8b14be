"""What the hardware does for a tiling. The cost model sees nothing else of a kernel."""

from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.problem import Problem
from search_spaces.table import Code, Floats, Ints, ceil_div, stacked


class Order(Code):
    """How output tiles are dealt to cores."""

    STRIPS_M = 0
    """CATLASS's swizzle, direction 0: strips of `window_m` tile rows, dealt round-robin."""
    STRIPS_N = 1
    """Direction 1: strips of `window_n` tile columns."""
    DIAGONAL = 2
    """CANN's L2 windows of `window_m` by `window_n` tiles, each dealt along its diagonals."""
    ROW_RUNS = 3
    """The same windows; each core takes one run of the window's tiles, numbered row by row."""
    COLUMN_RUNS = 4
    ASWT = 5
    """Ascend 950's scheduler: as `STRIPS_M`, but the last strip also takes the rows that are left over."""


class Split(Code):
    """How K is shared between cores, in whole multiples of `split_unit`. A batch is never split."""

    SLICES = 0
    """`split_k` slices; each is one more pass over the tiles."""
    PER_CORE = 1
    """`split_k` slices; core j does slice j of every tile."""
    STREAM = 2
    """Only the tiles of the last, partial wave are cut, evenly over all cores. Needs a strip order."""
    TAIL = 3
    """K stays whole. The last wave's tiles are cut along M and N for the idle cores. Needs a strip order."""


class Padding(Code):
    """A pass of the vector cores that rewrites an operand. The values are CATLASS's padding tags."""

    NONE = 0
    ND = 1
    BLOCK_ND = 2
    NZ = 3


class Finish(Code):
    """What the vector cores do with accumulators that the cube has written to a workspace."""

    NONE = 0
    REDUCE = 1
    """Sum the slices of K, after all cubes have finished."""
    REDUCE_EACH = 2
    """Sum the slices of each tile while the cubes work on the next."""
    CAST = 3
    """Narrow each finished L1 block of rows while the cube works on the next."""
    DEQUANTISE = 4
    """Scale each tile while the cube works on the next."""


class Control(Code):
    """Where the loops' bounds come from, which decides what the scalar unit has to do."""

    COMPILED = 0
    RUN_TIME = 1
    MATMUL_API = 2
    TRITON = 3
    """A loop that Triton's compiler made, which waits for each step's loads before it issues the next."""


ScheduleRow = Any
"""One element of `Schedule.rows`: a record that has each column as an attribute."""


class Schedule:
    """A column for each fact and a row for each candidate. Build one with `Schedule.of`.

    A task is one `task_m` by `task_n` block of one batch's output over one slice of K.
    """

    cores: Ints
    task_m: Ints
    task_n: Ints
    order: Ints
    window_m: Ints
    window_n: Ints
    split: Ints
    split_k: Ints
    split_unit: Ints
    l1_m: Ints
    l1_n: Ints
    l1_ka: Ints
    l1_kb: Ints
    l0_m: Ints
    l0_n: Ints
    l0_k: Ints
    l1a_buffers: Ints
    l1b_buffers: Ints
    l0a_buffers: Ints
    l0b_buffers: Ints
    l0c_buffers: Ints
    a_span_n: Ints
    """The columns of a task that one load of A serves."""
    b_span_m: Ints
    """The rows of a task that one load of B serves."""
    call_m: Ints
    call_n: Ints
    """The block of a task that one call of the Matmul API covers, over `flush_k`."""
    flush_k: Ints
    """The K that accumulates in L0C before a write-out, which adds to what is there."""
    k_outermost: Ints
    """1 where all tasks go through one `flush_k` before the next. A span may then cover several tasks."""
    unit_flag: Ints
    """1 where the hardware overlaps write-out with the cube even on one L0C buffer."""
    preload: Ints
    """1 where a task's first load is issued during the task before."""
    shuffle_k: Ints
    """1 where cores start at different K, so that they do not read one address at once."""
    control: Ints
    pad_a: Ints
    pad_b: Ints
    pad_c: Ints
    finish: Ints
    mixed: Ints
    """1 where vector cores are launched too, with or without work."""

    widen_b: Ints
    """1 where the vector cores convert each task's B from `weight_dtype` to A's type, beside the cube."""

    def __init__(self, problem: Problem, matrix: Ints) -> None:
        self.problem = problem
        """As the hardware sees it: groups have become a batch."""
        self.matrix = matrix
        """A row for each candidate, with the columns in the order above."""

    @classmethod
    def of(cls, p: Problem, **given: ArrayLike) -> "Schedule":
        """Take `cores`, `task_m`, `task_n`, `l1_ka` and `l0_k`. The rest default to a plain ping-pong."""
        c: dict[str, Any] = {**_PING_PONG, "flush_k": p.k, "widen_b": p.weight_bytes < p.in_bytes, **given}
        for name, source in _INHERITED:
            c.setdefault(name, c[source])
        if "mixed" not in c:
            c["mixed"] = c["pad_a"] + (c["pad_b"] + (c["pad_c"] + (c["finish"] + c["widen_b"]))) > 0
        if len(c) > len(_PLACES):
            raise TypeError(f"a schedule has no column {min(c.keys() - _PLACES.keys())}")
        return cls(as_batch(p), stacked([c[name] for name in _PLACES], "F").T)

    def __getattr__(self, name: str) -> Ints:
        if name not in _PLACES:
            raise AttributeError(name)
        return self.matrix[:, _PLACES[name]]

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def rows(self) -> NDArray[Any]:
        """The matrix as one record for each candidate."""
        return np.frombuffer(self.matrix, _ROW)

    def row(self, index: int) -> ScheduleRow:
        """Give one candidate's columns as Python's own integers."""
        return SimpleNamespace(**dict(zip(_PLACES, self.matrix[index].tolist(), strict=True)))

    def take(self, rows: Ints) -> "Schedule":
        return Schedule(self.problem, self.matrix[rows])

    @cached_property
    def tiles_m(self) -> Ints:
        return ceil_div(self.problem.m, self.task_m)

    @cached_property
    def tiles_n(self) -> Ints:
        return ceil_div(self.problem.n, self.task_n)

    @cached_property
    def tiles(self) -> Ints:
        """Of one batch."""
        return self.tiles_m * self.tiles_n

    @cached_property
    def task_count(self) -> Ints:
        """Before a stream split cuts the last wave."""
        return self.tiles * self.split_k * self.problem.batch

    @cached_property
    def longest_k(self) -> Ints:
        """The K of the longest slice."""
        units = ceil_div(ceil_div(self.problem.k, self.split_unit), self.split_k)
        longest: Ints = np.minimum(units * self.split_unit, self.problem.k)
        return longest

    def buffer_bytes(self) -> dict[str, Floats]:
        """Give what the tiles take of `l1`, `l0a`, `l0b` and `l0c`, without bias and scales."""
        a = self.problem.in_bytes
        b = a / (1 + self.problem.sparse)
        return {
            "l1": self.l1a_buffers * self.l1_m * self.l1_ka * a
            + self.l1b_buffers * self.l1_n * self.l1_kb * b,
            "l0a": self.l0a_buffers * self.l0_m * self.l0_k * a,
            "l0b": self.l0b_buffers * self.l0_n * self.l0_k * b,
            "l0c": self.l0c_buffers * self.l0_m * self.l0_n * float(ACCUMULATOR_BYTES),
        }


def as_batch(p: Problem) -> Problem:
    """Turn groups into a batch of evenly loaded ones."""
    if p.groups == 1:
        return p
    groups = p.loaded_groups
    return replace(p, m=ceil_div(p.m, groups), batch=p.batch * groups, groups=1, active_groups=0)


_PLACES = {name: place for place, name in enumerate(Schedule.__annotations__)}
_ROW = np.dtype([(name, np.int64) for name in _PLACES])
_PING_PONG = {
    **dict.fromkeys(("window_m", "window_n", "split_k", "l0c_buffers", "unit_flag"), 1),
    **dict.fromkeys(("l1a_buffers", "l1b_buffers", "l0a_buffers", "l0b_buffers"), 2),
    **dict.fromkeys(("order", "split", "preload", "shuffle_k", "control", "finish"), 0),
    **dict.fromkeys(("pad_a", "pad_b", "pad_c", "k_outermost"), 0),
}
_INHERITED = (
    ("l1_m", "task_m"),
    ("l1_n", "task_n"),
    ("l1_kb", "l1_ka"),
    ("l0_m", "l1_m"),
    ("l0_n", "l1_n"),
    ("a_span_n", "l1_n"),
    ("b_span_m", "l1_m"),
    ("split_unit", "l1_ka"),
    ("call_m", "task_m"),
    ("call_n", "task_n"),
)

"""What the hardware does for a tiling. The cost model sees nothing else of a kernel."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.problem import Problem
from search_spaces.table import Floats, Ints, Table, ceil_div


class Order(IntEnum):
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


class Split(IntEnum):
    """How K is shared between cores, in whole multiples of `split_unit`. A batch is never split."""

    SLICES = 0
    """`split_k` slices; each is one more pass over the tiles."""
    PER_CORE = 1
    """`split_k` slices; core j does slice j of every tile."""
    STREAM = 2
    """Only the tiles of the last, partial wave are cut, evenly over all cores. Needs a strip order."""


class Padding(IntEnum):
    """A pass of the vector cores that rewrites an operand. The values are CATLASS's padding tags."""

    NONE = 0
    ND = 1
    BLOCK_ND = 2
    NZ = 3


class Finish(IntEnum):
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


class Control(IntEnum):
    """Where the loops' bounds come from, which decides what the scalar unit has to do."""

    COMPILED = 0
    RUN_TIME = 1
    MATMUL_API = 2


@dataclass(frozen=True)
class Schedule:
    """A column for each fact and a row for each candidate. Build one with `Schedule.of`.

    A task is one `task_m` by `task_n` block of one batch's output over one slice of K.
    """

    problem: Problem
    """As the hardware sees it: groups have become a batch."""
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

    @classmethod
    def of(cls, p: Problem, **given: ArrayLike) -> "Schedule":
        """Needs `cores`, `task_m`, `task_n`, `l1_ka` and `l0_k`. The rest default to a plain ping-pong."""
        c: dict[str, ArrayLike] = {
            **dict.fromkeys(("window_m", "window_n", "split_k", "l0c_buffers", "unit_flag"), 1),
            **dict.fromkeys(("l1a_buffers", "l1b_buffers", "l0a_buffers", "l0b_buffers"), 2),
            **dict.fromkeys(("order", "split", "preload", "shuffle_k", "control", "finish"), 0),
            **dict.fromkeys(("pad_a", "pad_b", "pad_c"), 0),
            "flush_k": p.k,
            **given,
        }
        for name, source in _INHERITED:
            c.setdefault(name, c[source])
        c.setdefault("mixed", np.add(np.add(c["pad_a"], c["pad_b"]), np.add(c["pad_c"], c["finish"])) > 0)
        if p.groups > 1:
            groups = p.loaded_groups
            p = replace(p, m=ceil_div(p.m, groups), batch=p.batch * groups, groups=1, active_groups=0)
        return cls(p, **Table(c).columns)

    def __len__(self) -> int:
        return len(self.cores)

    def take(self, rows: Ints) -> "Schedule":
        return Schedule(self.problem, *(getattr(self, item.name)[rows] for item in fields(self)[1:]))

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
        """What the tiles take of `l1`, `l0a`, `l0b` and `l0c`, without bias and scales."""
        a = self.problem.in_bytes
        b = a / (1 + self.problem.sparse)
        return {
            "l1": self.l1a_buffers * self.l1_m * self.l1_ka * a
            + self.l1b_buffers * self.l1_n * self.l1_kb * b,
            "l0a": self.l0a_buffers * self.l0_m * self.l0_k * a,
            "l0b": self.l0b_buffers * self.l0_n * self.l0_k * b,
            "l0c": self.l0c_buffers * self.l0_m * self.l0_n * float(ACCUMULATOR_BYTES),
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

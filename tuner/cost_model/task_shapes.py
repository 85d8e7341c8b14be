"""The extents of a schedule's four kinds of task."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from search_spaces import Schedule
from search_spaces.schedule import Split
from search_spaces.table import Floats

_IS_EDGE = np.array([[0, 1, 0, 1], [0, 0, 1, 1]], dtype=np.bool_)[:, :, None]


def pieces(length: ArrayLike, piece: ArrayLike) -> Floats:
    """Ceiling division in floating point, which neither overflows nor is as slow as integer division."""
    count: Floats = np.ceil(np.divide(length, piece))
    return count


def pair(for_a: ArrayLike, for_b: ArrayLike) -> Floats:
    """Two columns, or two numbers, along the operand axis, ready to broadcast over kinds of task."""
    return np.array([for_a, for_b], dtype=np.float64).reshape(2, 1, -1)


@dataclass(frozen=True)
class TaskShapes:
    """Axes are the operand (A with M, B with N), the kind of task (see `core_load`) and the candidate."""

    sides: Floats
    k: Floats
    """Of the longest slice."""
    flushes: Floats
    """How often a task writes out each of its tiles."""
    counts: Floats
    """Tasks of each kind."""
    active_cores: Floats

    @classmethod
    def of(cls, s: Schedule) -> "TaskShapes":
        whole, inner = pair(s.problem.m, s.problem.n), pair(s.tiles_m, s.tiles_n) - 1
        full = np.minimum(pair(s.task_m, s.task_n), whole)
        return cls(
            sides=np.where(_IS_EDGE, whole - inner * full, full),
            k=s.longest_k.astype(np.float64),
            flushes=pieces(s.longest_k, s.flush_k),
            counts=np.where(_IS_EDGE, 1, inner).prod(axis=0) * (s.split_k * s.problem.batch),
            active_cores=np.where(s.split == Split.STREAM, s.cores, np.minimum(s.cores, s.task_count)) * 1.0,
        )

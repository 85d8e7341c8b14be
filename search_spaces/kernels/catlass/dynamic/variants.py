"""The compiled variants that `serial` chooses between, and what each derives for itself."""

from dataclasses import replace

import numpy as np

from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Bools, Code, Ints, Table, ceil_div

_STAGED_TILES = 12


class Serial(Code):
    """Left out: 5 to 8, which example 102 never selects, and 9, which multiplies on the vector cores."""

    COMMON = 0
    SMALL = 1
    PADDED = 2
    SPLIT_K = 3
    STREAM_K = 4
    STAGED_OUTPUT = 10
    PER_TOKEN = 11


def as_launched(p: Problem) -> Problem:
    """A single row of A, or column of B, is the same in both layouts, and is read as the faster."""
    trans_a, trans_b = p.trans_a and p.m > 1, p.trans_b or p.n == 1
    return p if (trans_a, trans_b) == (p.trans_a, p.trans_b) else replace(p, trans_a=trans_a, trans_b=trans_b)


def stages(t: Table) -> Ints:
    """Buffers for each operand, in L1 and in L0."""
    return np.where(t.serial == Serial.SMALL, 1, 2)


def deepest_l0_k(p: Problem, soc: Soc, t: Table) -> Ints:
    """The L0 depth that example 102's blocks work out for themselves, and that 103's host chooses."""
    fits = np.minimum(soc.l0a_bytes // t.l1_m, soc.l0b_bytes // t.l1_n) // (stages(t) * int(p.in_bytes))
    return np.minimum(fits // p.c0 * p.c0, t.l1_k)


def tiles_in_task(p: Problem, soc: Soc, t: Table) -> Ints:
    """`n1Factor`: a staged output takes several tiles of a row at once, unless that leaves few tasks."""
    tasks = ceil_div(p.m, t.l1_m) * ceil_div(p.n, _STAGED_TILES * t.l1_n)
    few = (tasks < 8 * soc.cube_cores) & (p.n > 1024)
    return np.where((t.serial == Serial.STAGED_OUTPUT) & ~few, _STAGED_TILES, 1)


def pads_output(t: Table) -> Bools:
    """The variants that split K keep `pad_c` in their parameters, and ignore it."""
    return np.where((t.serial == Serial.SPLIT_K) | (t.serial == Serial.STREAM_K), False, t.pad_c > 0)

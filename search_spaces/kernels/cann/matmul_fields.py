"""The 23 fields of a MatMulV3 bank row, and the kernel template that `tilingEnable` names."""

from enum import IntEnum

import numpy as np

from search_spaces.kernel import Knob
from search_spaces.kernels.tcube.fields import CUBE_KNOBS
from search_spaces.problem import MAX_DIMENSION, Problem
from search_spaces.table import Ints, Table

KNOBS = (
    *CUBE_KNOBS,
    *(Knob(name, 0, MAX_DIMENSION) for name in ("l2MTileCnt", "l2NTileCnt", "l2MTileBlock", "l2NTileBlock")),
    Knob("l2IterateOrder", 0, 2),
    Knob("tilingEnable", 0, 99999),
)
SPLIT_TILE = 128
"""baseM and baseN of CANN's own K splits. The deterministic one is compiled for no other tile."""


def split_base_k(p: Problem) -> int:
    return int(256 / p.in_bytes)


class Template(IntEnum):
    BASE = 0
    SINGLE_CORE_SPLIT = 2
    DETERMINISTIC_SPLIT = 3
    ATOMIC_SPLIT = 4
    A_RESIDENT = 10
    B_RESIDENT = 20


def template(t: Table) -> Ints:
    """The units digit chooses a split; without one, the tens digit chooses a resident operand."""
    split = t.tilingEnable % 10
    return np.where(split >= 2, split, t.tilingEnable % 100 - split)

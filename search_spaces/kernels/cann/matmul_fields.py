"""The 23 fields of a MatMulV3 bank row, and the kernel template that `tilingEnable` names."""

import numpy as np

from search_spaces.kernel import Knob
from search_spaces.kernels.tcube.fields import CUBE_KNOBS
from search_spaces.problem import MAX_DIMENSION, Problem
from search_spaces.table import Code, Ints, Table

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


class Template(Code):
    BASE = 0
    SINGLE_CORE_SPLIT = 2
    DETERMINISTIC_SPLIT = 3
    ATOMIC_SPLIT = 4
    A_RESIDENT = 10
    B_RESIDENT = 20


_DIGITS = np.arange(100)
_TEMPLATES = np.where(_DIGITS % 10 >= 2, _DIGITS % 10, _DIGITS - _DIGITS % 10)


def template(t: Table) -> Ints:
    """Give each row's template. The units digit chooses a split; else the tens digit a resident operand."""
    kinds: Ints = _TEMPLATES[t.tilingEnable % 100]
    return kinds

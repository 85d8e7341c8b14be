"""What the Matmul API does with a `TCubeTiling`: each core walks one block of the output in base tiles."""

import numpy as np
from numpy.typing import ArrayLike

from search_spaces.problem import Problem
from search_spaces.schedule import Control, Schedule
from search_spaces.table import Table, ceil_div


def cube_schedule(p: Problem, t: Table, **columns: ArrayLike) -> Schedule:
    """Blocks are numbered down M first. The MDL template leaves the unit flag off."""
    l1_m, l1_n = t.stepM * t.baseM, t.stepN * t.baseN
    l1_ka, l1_kb = t.stepKa * t.baseK, t.stepKb * t.baseK
    block_m, block_n = np.minimum(t.singleCoreM, p.m), np.minimum(t.singleCoreN, p.n)
    depth = np.minimum(t.singleCoreK, p.k)
    keeps_a = (l1_ka >= depth) & ((t.iterateOrder == 1) | (l1_m >= block_m))
    keeps_b = (l1_kb >= depth) & ((t.iterateOrder == 0) | (l1_n >= block_n))
    return Schedule.of(
        p,
        cores=t.usedCoreNum,
        task_m=t.singleCoreM,
        task_n=t.singleCoreN,
        window_m=ceil_div(p.m, t.singleCoreM),
        split_k=ceil_div(p.k, depth),
        split_unit=depth,
        l1_m=l1_m,
        l1_n=l1_n,
        l1_ka=l1_ka,
        l1_kb=l1_kb,
        l0_m=t.baseM,
        l0_n=t.baseN,
        l0_k=t.baseK,
        l1a_buffers=t.depthA1 // (t.stepM * t.stepKa),
        l1b_buffers=t.depthB1 // (t.stepN * t.stepKb),
        l0a_buffers=t.dbL0A,
        l0b_buffers=t.dbL0B,
        l0c_buffers=t.dbL0C,
        a_span_n=np.where(keeps_a, t.singleCoreN, l1_n),
        b_span_m=np.where(keeps_b, t.singleCoreM, l1_m),
        unit_flag=0,
        control=Control.MATMUL_API,
        **columns,
    )

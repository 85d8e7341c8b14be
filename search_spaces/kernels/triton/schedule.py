"""What the hardware does for a Triton matmul. The compiler decides all that lies below the L1 tile."""

import numpy as np

from search_spaces.kernels.catlass.rules import STAGES
from search_spaces.problem import Problem
from search_spaces.schedule import Control, Schedule
from search_spaces.soc import Soc
from search_spaces.table import Table, floor_pow2


def block_schedule(p: Problem, soc: Soc, t: Table) -> Schedule:
    """Deal one block of the output to each task, and load `block_k` of both operands at each step."""
    l0_room = np.minimum(soc.l0a_bytes / t.block_m, soc.l0b_bytes / t.block_n) / (STAGES * p.in_bytes)
    return Schedule.of(
        p,
        cores=t.cores,
        task_m=t.block_m,
        task_n=t.block_n,
        l1_ka=t.block_k,
        l0_k=np.minimum(floor_pow2(l0_room), t.block_k),
        order=t.swizzle_direction,
        window_m=t.swizzle_group,
        window_n=t.swizzle_group,
        unit_flag=0,
        control=Control.TRITON,
    )

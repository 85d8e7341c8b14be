"""`catlass.quant_splitk`: example 52. The vector cores sum the int32 slices of K, and then scale the sum."""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import Evidence, Knob
from search_spaces.kernels.catlass import space
from search_spaces.kernels.catlass.base import KNOBS, example_tiling, tiled_schedule
from search_spaces.kernels.catlass.quant import ScaledInt8
from search_spaces.kernels.catlass.splitk import SplitK, with_ordinary_split
from search_spaces.kernels.catlass.streamk import LEAST_WORKSPACE_BYTES
from search_spaces.problem import Problem
from search_spaces.schedule import Finish, Schedule
from search_spaces.soc import Soc
from search_spaces.table import Table, Tiling, ceil_div, floor_pow2

_LEAST_CORES = 2
"""The epilogue's loop steps by half of the block count, so on one core it never ends."""


class QuantSplitK(ScaledInt8, SplitK):
    name = "catlass.quant_splitk"
    summary = "int8 matmul with K split across cores, and dequantisation (CATLASS example 52)"
    takes = "int8 with per-channel or per-token scales, to bf16, fp16 or fp32; ND or NZ operands"
    evidence = Evidence(rules="read from the source's asserts", model="no timing whose split factor is known")
    knobs = tuple(Knob("cores", _LEAST_CORES, knob.high) if knob.name == "cores" else knob for knob in KNOBS)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        return "needs two cube cores" if soc.cube_cores < _LEAST_CORES else super().limit(p, soc)

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        tiling = example_tiling(p, soc)
        tiles = ceil_div(p.m, tiling["l1_m"]) * ceil_div(p.n, tiling["l1_n"])
        slices = min(soc.cube_cores // tiles or 2, ceil_div(p.k, tiling["l1_k"]))
        return tiling | {"split_k": slices, "swizzle_direction": 0}

    def seeds(self, p: Problem, soc: Soc) -> Table:
        """Give the tiles that leave cores for a split to fill. Of the others, give only the ordinary ones."""
        t = space.output_tiles(p, soc)
        ordinary = np.equal(t.l1_m, floor_pow2(t.l1_m)) & np.equal(t.l1_n, floor_pow2(t.l1_n))
        return with_ordinary_split(p, soc, t.take(ordinary | (space.task_count(p, t) < soc.cube_cores)))

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(p, t, finish=Finish.REDUCE, unit_flag=1)

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        """Count each slice's int32 output, and their sum."""
        return max(ACCUMULATOR_BYTES * p.m * p.n * (tiling["split_k"] + 1), LEAST_WORKSPACE_BYTES)

"""`catlass.streamk`: example 37. The tiles of the last, partial wave are cut along K over all cores."""

from functools import partial

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import rules, space
from search_spaces.kernels.catlass.base import CatlassKernel, example_tiling, tiled_schedule
from search_spaces.moves import with_quick_form
from search_spaces.problem import Problem
from search_spaces.schedule import Finish, Schedule, Split
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Bools, Table, Tiling

LEAST_WORKSPACE_BYTES = 2 << 20


def cuts_a_wave(p: Problem, t: Table) -> Bools:
    return space.task_count(p, t) % t.cores > 0


def partial_sums_bytes(tiling: Tiling) -> int:
    """Give the workspace's size. A core's share can span two tiles, so each core has room for two."""
    return max(
        2 * tiling["cores"] * tiling["l1_m"] * tiling["l1_n"] * ACCUMULATOR_BYTES, LEAST_WORKSPACE_BYTES
    )


class StreamK(CatlassKernel):
    name = "catlass.streamk"
    summary = "Matmul that shares its last wave along K over all cores (CATLASS example 37)"
    takes = "fp16, bf16, fp32; ND"
    evidence = Evidence(
        rules="read from the source: the same asserts as basic", model="no timings of this kernel"
    )
    archs = (ARCH_A2,)
    types = {"fp16": ("fp16",), "bf16": ("bf16",), "fp32": ("fp32",)}
    rules = (*rules.BLOCK_RULES, rules.NO_SPLIT)
    moves = (with_quick_form(partial(space.quick_depths, streams=True))(space.vary_depth), space.vary_swizzle)
    swizzle_type = "StreamkGemmIdentityBlockSwizzle"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return example_tiling(p, soc) | {"swizzle_direction": 0}

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(p, t, split=Split.STREAM, preload=1, shuffle_k=1, finish=Finish.REDUCE)

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        return partial_sums_bytes(tiling)

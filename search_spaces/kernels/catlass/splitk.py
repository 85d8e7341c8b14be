"""`catlass.splitk`: example 09. Slices of K go to different cores, and the vector cores sum them."""

from collections.abc import Mapping

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import rules, space
from search_spaces.kernels.catlass.base import FLOAT_TYPES, CatlassKernel, example_tiling, tiled_schedule
from search_spaces.moves import already_quick
from search_spaces.problem import Problem
from search_spaces.schedule import Finish, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Ints, Table, Tiling, ceil_div


def most_slices(p: Problem, soc: Soc, t: Table) -> Ints:
    """Give enough slices to fill two waves. With more tiles than cores, a few can even out the last wave."""
    tiles_m, tiles_n = space.tile_grid(p, t)
    tiles, cores = tiles_m * tiles_n, soc.cube_cores
    useful = np.maximum(np.minimum(2 * cores // tiles, cores), np.where(tiles < 4 * cores, 4, 1))
    return np.minimum(useful, ceil_div(p.k, rules.alignment(p)))


def with_ordinary_split(p: Problem, soc: Soc, t: Table) -> Table:
    """Set the fewest slices that keep the cores about as busy as any split does."""
    most = most_slices(p, soc, t)
    slices = np.arange(1, most.max(initial=1) + 1)
    waves = ceil_div(space.task_count(p, t)[:, None] * slices, soc.cube_cores)
    length = waves * (p.k / slices + 256)
    length[slices > most[:, None]] = np.inf
    return space.with_ordinary_depth(p, soc, t.set(split_k=slices[length.argmin(axis=1)]))


def vary_split(p: Problem, soc: Soc, t: Table) -> Table:
    t, place = t.spread(most_slices(p, soc, t))
    return space.with_ordinary_depth(p, soc, t.set(split_k=place + 1))


class SplitK(CatlassKernel):
    name = "catlass.splitk"
    summary = "Matmul with K split across cores (CATLASS example 09)"
    takes = "fp16, bf16, fp32; ND"
    evidence = Evidence(rules="the compiler's verdicts on the same block", model="no timings of this kernel")
    archs = (ARCH_A2,)
    types: Mapping[str, tuple[str, ...]] = FLOAT_TYPES
    rules = (*rules.BLOCK_RULES, rules.SPLIT)
    moves = (already_quick(vary_split), space.vary_depth, space.vary_order)
    swizzle_type = "SplitkGemmIdentityBlockSwizzle"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        tiling = example_tiling(p, soc)
        tiles, cores = ceil_div(p.m, tiling["l1_m"]) * ceil_div(p.n, tiling["l1_n"]), soc.cube_cores
        cap = 2 if p.k <= 1024 else 4 if p.k <= 2048 else 8 if p.k <= 4096 else 16
        slices = max(1, min(cores // tiles, cap))
        while tiles < cores and slices < cap and ceil_div(tiles * slices, cores) >= slices:
            slices += 1
        least = 4 if p.k > 32768 else 2 if p.k > 8192 else 1
        return tiling | {"split_k": max(min(slices, ceil_div(p.k, tiling["l1_k"])), least)}

    def seeds(self, p: Problem, soc: Soc) -> Table:
        return with_ordinary_split(p, soc, space.output_tiles(p, soc))

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(p, t, finish=Finish.REDUCE)

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        return ACCUMULATOR_BYTES * p.m * p.n * tiling["split_k"]

    def more_native(self, p: Problem, soc: Soc, tiling: Tiling) -> list[str]:
        # The example derives the factor itself, so the caller overwrites it and sizes the workspace.
        return [
            f"constexpr uint32_t splitkFactor = {tiling['split_k']};  // assign to Params::splitkFactor",
            f"constexpr size_t workspaceBytes = {self.workspace_bytes(p, soc, tiling)};",
        ]

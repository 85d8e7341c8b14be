"""How a tiling carries over to other shapes. The templates do the same at run time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from search_spaces import Kernel, Problem, Soc, Table, Target, Tiling
from search_spaces.kernels.ascendc.cube_rules import side_units
from search_spaces.problem import CHOICES, MAX_DIMENSION, MAX_ELEMENTS
from search_spaces.table import ceil_div, round_up

_PLAIN_SIDE = 4096
_OPTIONS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("batch", "groups"), (1, 2)),
    **dict.fromkeys(("bias", "sparse", "tf32"), (False, True)),
    **{
        name: tuple(dict.fromkeys(CHOICES[name].values()))
        for name in ("quant", "format_a", "format_b", "format_c")
    },
}


def kinds(kernel: Kernel, soc: Soc) -> Iterator[Problem]:
    """A large, aligned problem for each combination of types, layouts and features that the kernel takes.

    IBShare is not among them: whether it can run at all depends on the shape.
    """
    options = {name: values for name, values in _OPTIONS.items() if name in kernel.features}
    options |= dict.fromkeys(("trans_a", "trans_b"), (False, True))
    for dtype, outputs in kernel.types.items():
        for out_dtype, *values in product(
            outputs if dtype in soc.multiplies_per_cycle else (), *options.values()
        ):
            fields = dict(zip(options, values, strict=True))
            problem = kind_of(Problem(1, 1, 1, dtype=dtype, out_dtype=out_dtype, **fields))
            if kernel.refusal(problem, soc) is None:
                yield problem


def kind_of(p: Problem) -> Problem:
    rows = 1 if p.format_a == "vector" else _PLAIN_SIDE
    batch, groups = min(p.batch, 2), min(p.groups, 2)
    return replace(p, m=rows, n=_PLAIN_SIDE, k=_PLAIN_SIDE, batch=batch, groups=groups, active_groups=0)


def with_m(target: Target, m: int) -> Target:
    return replace(target, problem=replace(target.problem, m=m))


def largest_m(p: Problem) -> int:
    return min(MAX_DIMENSION, MAX_ELEMENTS // (p.batch * max(p.n, p.k)))


def ordinary_tiling(target: Target) -> Tiling:
    """One that, once `fitted`, is legal whatever M is."""
    if stock := replace(target, problem=kind_of(target.problem)).stock():
        return stock
    seeds = target.keep_legal(target.kernel.seeds(target.problem, target.soc))
    return seeds.row(int(np.argmax(seeds.baseM * seeds.baseN * seeds.usedCoreNum)))


def fitted(target: Target, table: Table) -> Table:
    """A `TCubeTiling` has one block for each core, so it keeps its grid and cuts M anew. Tiles stay."""
    if "singleCoreM" not in table.columns:
        return table
    p, unit = target.problem, side_units(target.problem)[0]
    columns = ceil_div(p.n, table.singleCoreN)
    block = round_up(ceil_div(p.m, table.usedCoreNum // columns), unit)
    block = block if p.format_a == "nz" else np.minimum(block, p.m)
    return table.set(singleCoreM=block, usedCoreNum=ceil_div(p.m, block) * columns)

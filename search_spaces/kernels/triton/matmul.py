"""`triton.matmul`: a Triton-Ascend matmul in which each core loops over its blocks of the output.

`examples/triton/matmul.py` is such a kernel. A tiling is one `triton.Config`.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import Evidence, Kernel, Knob
from search_spaces.kernels.catlass import space
from search_spaces.kernels.catlass.base import PLAIN_TYPES
from search_spaces.kernels.catlass.rules import CORES, STAGES, alignment
from search_spaces.kernels.triton.schedule import block_schedule
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Schedule
from search_spaces.soc import ARCH_950, ARCH_A2, Soc
from search_spaces.table import Ints, Table, Tiling, ceil_div, floor_pow2

STOCK_GROUP = 4
_GROUPS = (STOCK_GROUP, 1, 2, 8, 16)
_LONGEST_SIDE = 2048

RULES = (
    Rule(
        "AL",
        "every block side is a multiple of 16 elements and of 32 bytes",
        lambda p, soc, t: np.equal((t.block_m | t.block_n | t.block_k) % alignment(p), 0),
    ),
    Rule.fits(
        "L1",
        "two blocks of A and of B fit in L1",
        lambda p, soc, t: STAGES * (t.block_m + t.block_n) * t.block_k * p.in_bytes,
        lambda soc: soc.l1_bytes,
    ),
    Rule.fits(
        "L0A",
        "two of the thinnest slices of A's block fit in L0A",
        lambda p, soc, t: STAGES * t.block_m * alignment(p) * p.in_bytes,
        lambda soc: soc.l0a_bytes,
    ),
    Rule.fits(
        "L0B",
        "two of the thinnest slices of B's block fit in L0B",
        lambda p, soc, t: STAGES * t.block_n * alignment(p) * p.in_bytes,
        lambda soc: soc.l0b_bytes,
    ),
    Rule.fits(
        "L0C",
        "block_m × block_n 4-byte accumulators fit in L0C",
        lambda p, soc, t: t.block_m * t.block_n * ACCUMULATOR_BYTES,
        lambda soc: soc.l0c_bytes,
    ),
    CORES,
)


def _sides(p: Problem, length: int) -> list[int]:
    """Give the powers of two up to the first that covers the length.

    Other sides are legal, but a `block_n` or `block_k` of 96 was measured at twice the time of 128.
    """
    sides = [alignment(p)]
    while sides[-1] < min(length, _LONGEST_SIDE):
        sides.append(2 * sides[-1])
    return sides


def _blocks(p: Problem, t: Table) -> tuple[Ints, Ints]:
    return ceil_div(p.m, t.block_m), ceil_div(p.n, t.block_n)


def vary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """Try every `block_k`."""
    return t.cross(block_k=_sides(p, p.k))


def vary_order(p: Problem, soc: Soc, t: Table) -> Table:
    """Try the fewest cores that need no more waves, and each swizzle where the order can matter."""
    blocks = np.multiply(*_blocks(p, t)) * p.batch
    fewest = ceil_div(blocks, ceil_div(blocks, soc.cube_cores))
    t = Table.join([t, t.set(cores=fewest).take(fewest != t.cores)])
    rows, columns = _blocks(p, t)
    matters = (rows * columns * p.batch > t.cores) & (rows > 1) & (columns > 1)
    return Table.join(
        [t.take(~matters), t.take(matters).cross(swizzle_group=_GROUPS, swizzle_direction=(0, 1))]
    )


def config_text(tiling: Tiling) -> str:
    """Write a tiling as a `triton.Config`, with its knobs in capitals as Triton's constants are."""
    return f"triton.Config({json.dumps({name.upper(): value for name, value in tiling.items()})})"


class TritonMatmul(Kernel):
    name = "triton.matmul"
    summary = "A Triton-Ascend matmul, tiled by a triton.Config"
    takes = "fp16, bf16, fp32, int8 to int32; a bias; a batch"
    evidence = Evidence(
        rules="the buffers' sizes; they allow every tiling known to have run",
        model="device timings on A2, in fp16 with M up to 64",
    )
    archs = (ARCH_A2, ARCH_950)
    types = PLAIN_TYPES
    features = frozenset({"batch", "bias"})
    knobs = (
        *(Knob(f"block_{axis}") for axis in "mnk"),
        Knob("cores", 1, 255),
        Knob("swizzle_group", 1, 255),
        Knob("swizzle_direction", 0, 1),
    )
    rules = RULES
    moves = (vary_depth, vary_order)
    cores_knob = "cores"
    toolchain_parts = ("CANN", "Triton")
    carries_over = True
    header_refusal = "Triton is tiled from Python: use tilewright_client, or `candidates --native`"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        """Give the first configuration of Triton-Ascend's optimised matmul tutorial, 512 bytes deep."""
        values = (128, 256, int(512 / p.in_bytes), soc.cube_cores, STOCK_GROUP, space.stock_direction(p))
        return dict(zip(self.knob_names, values, strict=True))

    def seeds(self, p: Problem, soc: Soc) -> Table:
        step = alignment(p)
        heights = np.arange(step, min(p.m, _LONGEST_SIDE) + step, step)
        t = Table(self.stock(p, soc)).cross(block_m=heights, block_n=_sides(p, p.n))
        deepest = floor_pow2(soc.l1_bytes / (STAGES * (t.block_m + t.block_n) * p.in_bytes))
        return t.set(
            # Each step costs a fixed wait, so a narrow block can win only at its deepest.
            block_k=np.minimum(deepest, _sides(p, p.k)[-1]),
            cores=np.minimum(np.multiply(*_blocks(p, t)) * p.batch, soc.cube_cores),
        )

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return block_schedule(p, soc, t)

    def describe(self, tiling: Tiling) -> str:
        text = "{block_m}x{block_n}x{block_k} swizzle {swizzle_group},{swizzle_direction} cores {cores}"
        return text.format_map(tiling)

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        return {"language": "python", "text": config_text(tiling)}

    def native_list(self, p: Problem, soc: Soc, tilings: Sequence[Tiling]) -> str:
        """Write the list that `triton.autotune` takes as `configs`."""
        return "\n".join(["[", *(f"    {config_text(tiling)}," for tiling in tilings), "]"])

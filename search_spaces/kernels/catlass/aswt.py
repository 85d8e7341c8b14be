"""Ascend 950's kernels under the adaptive sliding window (ASWT) scheduler.

It deals tiles in strips of four rows. Where the last wave would leave half of the cores idle, it cuts that
wave's tiles along M and N.
"""

from numpy.typing import ArrayLike

from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import limits, rules, space
from search_spaces.kernels.catlass.base import (
    PLAIN_TYPES,
    CatlassKernel,
    ascend950_example_tiling,
    tiled_schedule,
    tla_shape,
)
from search_spaces.kernels.catlass.quant import ScaledInt8
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Finish, Order, Schedule, Split
from search_spaces.soc import ARCH_950, Soc
from search_spaces.table import Table, Tiling

_WINDOW = 4
_FIXED_ORDER = {"swizzle_offset": _WINDOW, "swizzle_direction": 0}


def _may_cut(p: Problem) -> bool:
    """Say whether the last wave may be cut. A piece starts at any element, and an NZ tile cannot."""
    return "nz" not in (p.format_a, p.format_b)


class _Aswt(CatlassKernel):
    archs = (ARCH_950,)
    rules = (
        *rules.BLOCK_RULES,
        rules.BIAS,
        rules.NO_SPLIT,
        Rule(
            "ORDER",
            "swizzle_offset is 4 and swizzle_direction is 0: this scheduler has one order",
            lambda p, soc, t: (t.swizzle_offset == _WINDOW) & (t.swizzle_direction == 0),
        ),
    )
    moves = (space.vary_depth, space.vary_cores)
    alias_headers = ("catlass/gemm/block/block_scheduler_aswt.hpp",)

    def seeds(self, p: Problem, soc: Soc) -> Table:
        return space.output_tiles(p, soc).set(**_FIXED_ORDER)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        columns: dict[str, ArrayLike] = {"order": Order.ASWT}
        # Of many groups only the last is cut, which changes little.
        if _may_cut(p) and p.groups == 1:
            columns["split"] = Split.TAIL
        if p.quant != "none":
            columns |= {"finish": Finish.DEQUANTISE, "unit_flag": 1}
        return tiled_schedule(p, t, **columns)

    def scheduler_type(self, tiling: Tiling) -> str:
        return "BlockSchedulerAswt<L1TileShape, L0TileShape>"

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        return tla_shape(sides)


class BasicAswt(_Aswt):
    name = "catlass.basic_aswt"
    summary = "Ping-pong matmul that shares its last wave between cores (CATLASS example 43 with ASWT)"
    takes = "fp16, bf16, fp32, int8 to int32; a bias; ND"
    evidence = Evidence(rules="the compiler's verdicts on the same block", model="the vendor's timings")
    types = PLAIN_TYPES
    features = frozenset({"bias"})

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        """Launch all cores, as example 46 does with this scheduler: the idle ones take pieces of tiles."""
        return ascend950_example_tiling(p, soc) | _FIXED_ORDER | {"cores": soc.cube_cores}

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        return ["BasicMatmulTla's loop cannot drive this scheduler, so take the one in mx_matmul_tla.hpp"]


class QuantAswt(_Aswt, ScaledInt8):
    """Accumulators go straight to the unified buffer. Any tile that fits L0C fits there, in two halves."""

    name = "catlass.quant_aswt"
    summary = "int8 matmul with dequantisation, plain or grouped (CATLASS examples 57 and 47)"
    takes = "int8 with per-channel or per-token scales, to bf16, fp16 or fp32; a bias; groups; an NZ B"
    evidence = Evidence(
        rules="read from the source's asserts and buffers",
        model="no timings of this kernel; CANN's operator on Ascend 950",
    )
    features = frozenset({"quant", "bias", "groups", "format_b"})
    shared_header = "storage"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        if p.groups > 1:
            return ascend950_example_tiling(p, soc) | _FIXED_ORDER
        return ascend950_example_tiling(p, soc, 128, 256) | {"l1_k": 256} | _FIXED_ORDER

    def type_aliases(self, soc: Soc, tiling: Tiling) -> dict[str, str]:
        grouped = "Gemm::Block::BlockSchedulerAswt<L1TileShape, L0TileShape, true>"
        return super().type_aliases(soc, tiling) | {"GroupedBlockScheduler": grouped}

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        is_grouped, is_b_row_major = p.groups > 1, p.format_b == "nd" and not p.trans_b
        changes = {
            "example 57's kernel reads A and B as row-major, so build its layouts from their tags": (
                not is_grouped and (p.trans_a or not is_b_row_major)
            ),
            "example 57 adds a float bias after the scales, so pass the int32 bias to its block": (
                not is_grouped and p.bias
            ),
            "give its kernel GroupedBlockScheduler": is_grouped,
            "example 47 reads all groups' B as one matrix, so give each group a tensor of its own": (
                is_grouped and not is_b_row_major
            ),
            limits.GROUP_BIAS: is_grouped and p.bias,
            "remove the kernel's call of UpdateTailTile, which would cut an NZ B inside a fractal": (
                not _may_cut(p)
            ),
        }
        return [change for change, needed in changes.items() if needed]

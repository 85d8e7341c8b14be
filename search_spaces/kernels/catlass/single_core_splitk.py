"""`catlass.single_core_splitk`: example 34, for large matrices whose loads are the limit.

Each core takes one run of output tiles, and passes over the whole run for each L1 step of K. So one operand's
tile stays in L1 for a strip of the run, and the partial sums are added up in memory.
"""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import Evidence, Knob
from search_spaces.kernels.catlass import rules, space
from search_spaces.kernels.catlass.base import FLOAT_TYPES, KNOBS, tiled_schedule
from search_spaces.kernels.catlass.optimized import PadsToNz
from search_spaces.kernels.catlass.variants import LONGEST_OF_SIX_SIDES
from search_spaces.moves import already_quick
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Finish, Order, Padding, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Floats, Ints, Table, Tiling, ceil_div, round_up

_L0_SIDE = 128
_L0_DEPTH_BYTES = 256
_L0C_STAGES = 2
_STRIP = 20


def _l1_stages(t: Table) -> tuple[Ints, Ints]:
    """Give the L1 buffers of A and of B. The operand that stays has one: B in direction 0, and A in 1."""
    return 2 - t.swizzle_direction, 1 + t.swizzle_direction


def _l1_bytes_per_k(p: Problem, t: Table) -> Floats:
    a, b = _l1_stages(t)
    return (a * t.l1_m + b * t.l1_n) * p.in_bytes


def _most_l0_steps(p: Problem, soc: Soc, t: Table) -> Ints:
    """Give how many times `l0_k` fits in an L1 step."""
    fitting = np.minimum(soc.l1_bytes // _l1_bytes_per_k(p, t), LONGEST_OF_SIX_SIDES).astype(np.int64)
    steps: Ints = np.minimum(fitting // t.l0_k, ceil_div(p.k, t.l0_k))
    return steps


def _vary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    t, place = t.spread(_most_l0_steps(p, soc, t))
    return t.set(l1_k=(place + 1) * t.l0_k)


class SingleCoreSplitK(PadsToNz):
    name = "catlass.single_core_splitk"
    summary = "Matmul that keeps a tile in L1 and sums its steps of K in memory (CATLASS example 34)"
    takes = "fp16, bf16, fp32; ND or NZ operands"
    evidence = Evidence(rules="read from the source's asserts", model="no timing whose tiles are known")
    archs = (ARCH_A2,)
    types = FLOAT_TYPES
    features = frozenset({"format_a", "format_b"})
    knobs = tuple(Knob(knob.name, knob.low, min(knob.high, LONGEST_OF_SIX_SIDES)) for knob in KNOBS)
    rules = (
        Rule.fits(
            "L1",
            "one L1 tile of the operand that stays (B in direction 0, A in 1) and two of the other fit in L1",
            lambda p, soc, t: t.l1_k * _l1_bytes_per_k(p, t),
            lambda soc: soc.l1_bytes,
        ),
        rules.L0A,
        rules.L0B,
        Rule.fits(
            "L0C",
            "two l0_m × l0_n tiles of 4-byte accumulators fit in L0C",
            lambda p, soc, t: _L0C_STAGES * t.l0_m * t.l0_n * ACCUMULATOR_BYTES,
            lambda soc: soc.l0c_bytes,
        ),
        Rule(
            "NEST",
            "l0_m is at most l1_m, and l0_n at most l1_n",
            lambda p, soc, t: (t.l0_m <= t.l1_m) & (t.l0_n <= t.l1_n),
        ),
        rules.KLE,
        rules.AL,
        rules.CORES,
        rules.NO_SPLIT,
    )
    moves = (already_quick(_vary_depth),)
    swizzle_type = "SingleCoreSplitkGemmIdentityBlockSwizzle"
    alias_headers = (*PadsToNz.alias_headers, "catlass/gemm/dispatch_policy.hpp")

    def pads(self, p: Problem) -> tuple[bool, bool]:
        return p.format_a == "nd", p.format_b == "nd"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        direction, l0_k = space.stock_direction(p), int(_L0_DEPTH_BYTES / p.in_bytes)
        l1_m, l1_n = (256, 128) if direction else (128, 256)
        return {
            **{"l1_m": l1_m, "l1_n": l1_n, "l1_k": 4 * l0_k},
            **{"l0_m": _L0_SIDE, "l0_n": _L0_SIDE, "l0_k": l0_k},
            **{"swizzle_offset": _STRIP, "swizzle_direction": direction},
            **{"split_k": 1, "cores": soc.cube_cores},
        }

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        """Let the L0 tile follow the L1 tile, and the operand with the longer side stay."""
        tiling = self.stock(p, soc) | given
        tiling |= {f"l0_{axis}": min(tiling[f"l1_{axis}"], _L0_SIDE) for axis in "mn"}
        if tiling["l1_m"] != tiling["l1_n"]:
            tiling["swizzle_direction"] = int(tiling["l1_m"] > tiling["l1_n"])
        return tiling

    def seeds(self, p: Problem, soc: Soc) -> Table:
        """Give up to four whole L0 tiles each way, as deep as fits: the kernel wins only with large tiles."""
        step, stock = rules.alignment(p), self.stock(p, soc)
        sides = np.arange(1, 5) * _L0_SIDE
        l1_m, l1_n = (np.unique(np.minimum(sides, round_up(side, step))) for side in (p.m, p.n))
        t = Table(stock).cross(l1_m=l1_m, l1_n=l1_n, swizzle_direction=(0, 1))
        t = t.set(
            l0_m=np.minimum(t.l1_m, _L0_SIDE),
            l0_n=np.minimum(t.l1_n, _L0_SIDE),
            l0_k=min(stock["l0_k"], round_up(p.k, step)),
        )
        return t.set(l1_k=_most_l0_steps(p, soc, t) * t.l0_k)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        tiles_m, tiles_n = space.tile_grid(p, t)
        keeps_a = t.swizzle_direction == 1
        strip = np.minimum(t.swizzle_offset, np.where(keeps_a, tiles_n, tiles_m))
        tiles_served = np.minimum(strip, ceil_div(tiles_m * tiles_n, t.cores))
        l1a_buffers, l1b_buffers = _l1_stages(t)
        pad_a, pad_b = self.pads(p)
        return tiled_schedule(
            p,
            t,
            l0_m=t.l0_m,
            l0_n=t.l0_n,
            l1a_buffers=l1a_buffers,
            l1b_buffers=l1b_buffers,
            l0c_buffers=_L0C_STAGES,
            order=np.where(keeps_a, Order.ROW_RUNS, Order.COLUMN_RUNS),
            window_m=tiles_m,
            window_n=tiles_n,
            a_span_n=t.l1_n * np.where(keeps_a, tiles_served, 1),
            b_span_m=t.l1_m * np.where(keeps_a, 1, tiles_served),
            flush_k=t.l1_k,
            k_outermost=1,
            unit_flag=0,
            preload=1,
            pad_a=pad_a * Padding.NZ,
            pad_b=pad_b * Padding.NZ,
            finish=Finish.NONE if p.out_dtype == "fp32" else Finish.REDUCE,
            mixed=1,
        )

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        """Count the NZ copies, and fp32 sums unless the output itself is fp32."""
        sums = 0 if p.out_dtype == "fp32" else ACCUMULATOR_BYTES * p.m * p.n
        return super().workspace_bytes(p, soc, tiling) + sums

    def type_aliases(self, soc: Soc, tiling: Tiling) -> dict[str, str]:
        a, b = _l1_stages(Table(tiling))
        policy = f"Gemm::MmadAtlasA2SingleCoreSplitk<{a[0]}, {b[0]}, {_L0C_STAGES}, false>"
        return super().type_aliases(soc, tiling) | {"DispatchPolicy": policy}

    def describe(self, tiling: Tiling) -> str:
        text = "{l1_m}x{l1_n}x{l1_k}/{l0_m}x{l0_n}x{l0_k} swizzle {swizzle_offset},{swizzle_direction}"
        return f"{text.format_map(tiling)} cores {tiling['cores']}"

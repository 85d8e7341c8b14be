"""`catlass.w4a8_msd`: the method of examples 35 and 36, int8 by int4 on the int4 cube.

Each int8 row of A is split into two int4 rows, of high and low halves, and the vector cores combine their
products. So `l1_m` counts two rows for each token. CATLASS has only these examples' data generators: the
block and its rules are those of example 38, its int4 kernel.
"""

from dataclasses import replace

from search_spaces.kernel import Evidence
from search_spaces.kernels.catlass import limits, rules, space
from search_spaces.kernels.catlass.base import CatlassKernel, example_tiling, move_on, tiled_schedule
from search_spaces.problem import MAX_DIMENSION, MAX_ELEMENTS, Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Finish, Padding, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Table, Tiling

_SCALE_BYTES = 8
"""The write-out applies each column's scale, which it takes as 64 bits."""
_PRODUCT_BYTES = 2
_ANY_INT4 = Problem(1, 1, 1, dtype="int4")
"""The block's rules read only the types of a problem."""


def _as_multiplied(p: Problem) -> Problem:
    """Give the problem that the cube sees. A bias joins the correction that the vector cores always add."""
    rows = min(2 * p.m, MAX_DIMENSION, MAX_ELEMENTS // max(p.n, p.k))
    return replace(p, m=rows, dtype="int4", bias=False, active_groups=p.loaded_groups)


class W4A8Msd(CatlassKernel):
    name = "catlass.w4a8_msd"
    summary = "int8 by int4 weights on the int4 cube, plain or grouped (CATLASS examples 35, 36 and 38)"
    takes = "int8 by int4 with per-channel or per-token scales, to bf16 or fp16; a bias; groups; an NZ B"
    evidence = Evidence(
        rules="read from example 38's block: 35 and 36 have no kernel source",
        model="no timings of this kernel",
    )
    archs = (ARCH_A2,)
    types = {"int8": ("bf16", "fp16")}
    weight_types = {"int8": ("int4",)}
    features = frozenset({"quant", "bias", "groups", "format_b"})
    rules = (
        Rule.fits(
            "L1",
            "two int4 L1 tiles of A and of B, each with its 8-byte scales, fit in L1",
            lambda p, soc, t: rules.STAGES * (t.l1_k * (t.l1_m + t.l1_n) // 2 + _SCALE_BYTES * t.l1_n),
            lambda soc: soc.l1_bytes,
        ),
        *(
            rule.through(lambda p, soc, t: (_ANY_INT4, t))
            for rule in rules.BLOCK_RULES
            if rule is not rules.L1
        ),
        Rule.fits(
            "SCALE",
            "l1_n 8-byte scales fit in the fixpipe buffer",
            lambda p, soc, t: _SCALE_BYTES * t.l1_n,
            lambda soc: soc.fixpipe_bytes,
        ),
        rules.NO_SPLIT,
    )
    moves = tuple(move_on(_as_multiplied, move) for move in CatlassKernel.moves)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        if p.trans_a:
            return "does not take a transposed A"
        if p.k % 2 != 0:
            return "needs an even K, since A is split into int4 rows"
        return limits.scales(p, "per_channel", "per_token") or limits.storage(p)

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return example_tiling(_ANY_INT4, soc) | {"swizzle_direction": 0}

    def seeds(self, p: Problem, soc: Soc) -> Table:
        # The scales take up to this much of L1.
        room = replace(soc, l1_bytes=soc.l1_bytes - rules.STAGES * soc.fixpipe_bytes)
        return space.output_tiles(_as_multiplied(p), room)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return tiled_schedule(
            _as_multiplied(p),
            t,
            preload=1,
            shuffle_k=1,
            unit_flag=0,
            pad_a=Padding.ND,  # The pass that splits A.
            finish=Finish.DEQUANTISE,
        )

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        """Count the split A, and two fp16 tiles for each core."""
        return p.m * p.k + 2 * tiling["cores"] * tiling["l1_m"] * tiling["l1_n"] * _PRODUCT_BYTES

    def more_native(self, p: Problem, soc: Soc, tiling: Tiling) -> list[str]:
        # The epilogue's tile is as wide as the cube's, and takes 12 bytes an element and 4 a row.
        rows = min(soc.ub_bytes // (12 * tiling["l1_n"] + 4) // 16 * 16, 48)
        return [f"using EpilogueTileShape = MatrixShape<{rows}, {tiling['l1_n']}>;"]

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        changes = {
            "in example 38, split A's rows and combine their products as example 36's gen_data.py does": True,
            "call its block from example 10's loop over groups": p.groups > 1,
            "it reads B only as NZ, so convert the weights once, in whole fractals": p.format_b == "nd",
            "its epilogue asserts a bf16 output, so allow half there": p.out_dtype == "fp16",
            "it has no bias, so add one where the products are combined": p.bias,
        }
        return [change for change, needed in changes.items() if needed]

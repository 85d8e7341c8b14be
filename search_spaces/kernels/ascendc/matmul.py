"""`ascendc.matmul`: the Matmul API in a custom operator. A tiling is the fields of its `TCubeTiling`."""

from typing import Any

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES, FLOATS, FRACTAL_ROWS, MX_TYPES
from search_spaces.kernel import Evidence, Kernel
from search_spaces.kernels.ascendc.limits import broken_limit
from search_spaces.kernels.tcube import space as cube_space
from search_spaces.kernels.tcube.fields import CUBE_KNOBS, LONGEST_ROW, describe_cube_tiling
from search_spaces.kernels.tcube.rules import CORES, CUBE_RULES, side_units
from search_spaces.kernels.tcube.schedule import cube_schedule
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Schedule
from search_spaces.soc import ARCH_310P, ARCH_950, ARCH_A2, Soc
from search_spaces.table import Bools, Ints, Table, Tiling, ceil_div, round_up

_ONE_SCALE_LOAD_FOR_EACH = 0x01010101


def _one_block_each(p: Problem, soc: Soc, t: Table) -> Bools:
    blocks: Ints = ceil_div(p.m, t.singleCoreM) * ceil_div(p.n, t.singleCoreN)
    return np.equal(blocks, t.usedCoreNum) & np.equal(t.singleCoreK, p.k)


def _blocks_inside(p: Problem, soc: Soc, t: Table) -> Bools:
    def inside(block: Ints, side: int, unit: int, layout: str) -> Bools:
        return (block <= round_up(side, unit)) & (block % unit < 1) if layout == "nz" else block <= side

    unit_m, unit_n = side_units(p)
    return inside(t.singleCoreM, p.m, unit_m, p.format_a) & inside(t.singleCoreN, p.n, unit_n, p.format_b)


def _shared_operand_resident(p: Problem, soc: Soc, t: Table) -> Bools:
    whole_a = (t.stepM * t.baseM >= t.singleCoreM) & (t.stepKa * t.baseK >= p.k)
    whole_b = (t.stepN * t.baseN >= t.singleCoreN) & (t.stepKb * t.baseK >= p.k)
    return (whole_a | (p.ib_share != "a")) & (whole_b | (p.ib_share != "b"))


def _staging_bytes(p: Problem, soc: Soc, t: Table) -> Ints:
    """`transLength`. Ascend 310P converts layouts, and writes out, through the unified buffer."""
    operand = (np.maximum(t.baseM, t.baseN) * t.baseK * p.in_bytes).astype(np.int64)
    return np.maximum(operand, t.baseM * t.baseN * ACCUMULATOR_BYTES) * (soc.arch == ARCH_310P)


class AscendcMatmul(Kernel):
    name = "ascendc.matmul"
    summary = "AscendC's Matmul API in a custom operator, tiled by a TCubeTiling"
    takes = (
        "fp16, bf16, fp32, int8, int4; fp8 and fp4 with MX scales; a bias; NZ; a vector A; "
        "per-channel scales; a 2:4 sparse B; IBShare; TF32"
    )
    evidence = Evidence(
        rules="read from the API's asserts and manual",
        model="no timings of this kernel; MatMulV3 uses the same API",
    )
    archs = (ARCH_310P, ARCH_A2, ARCH_950)
    types = {
        "fp16": ("fp16", "fp32"),
        "bf16": ("bf16", "fp32"),
        "fp32": ("fp32",),
        "int8": ("int32", "fp16", "int8"),
        "int4": ("int32", "fp16"),
        **dict.fromkeys(MX_TYPES, FLOATS),
    }
    features = frozenset(
        {
            "bias",
            "quant",
            "format_a",
            "format_b",
            "format_c",
            "vector",
            "sparse",
            "tf32",
            "ib_share",
            "intra_block",
        }
    )
    knobs = CUBE_KNOBS
    cores_knob = "usedCoreNum"
    carries_over = True
    rules = (
        *CUBE_RULES,
        CORES,
        Rule("GRID", "usedCoreNum is the number of blocks, and singleCoreK is K", _one_block_each),
        Rule(
            "BLOCK", "a block is no larger than the matrix, and whole fractals of an NZ one", _blocks_inside
        ),
        Rule(
            "GEMV",
            "baseM is 16 for a vector A",
            lambda p, soc, t: t.baseM * (p.format_a == "vector") <= FRACTAL_ROWS,
        ),
        Rule(
            "IBSHARE", "the block of an operand that IBShare shares is whole in L1", _shared_operand_resident
        ),
        Rule.fits(
            "UB",
            "on Ascend 310P, two of the largest base tile fit in the unified buffer",
            lambda p, soc, t: 2 * _staging_bytes(p, soc, t),
            lambda soc: soc.ub_bytes,
        ),
    )
    moves = (cube_space.vary_tile, cube_space.vary_depth)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        if reason := broken_limit(p, soc):
            return reason
        if p.ib_share != "none" and not self.legal(p, soc, self.seeds(p, soc)).any():
            return f"IBShare needs a core's block of {p.ib_share.upper()} whole in L1, and none fits"
        return None

    def stock(self, p: Problem, soc: Soc) -> None:
        """The API's `GetTiling` runs a search of its own, which is not reproduced here."""
        return None

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        return {
            "singleCoreK": p.k,
            "stepM": 1,
            "stepN": 1,
            "iterateOrder": 0,
            "dbL0A": 2,
            "dbL0B": 2,
            "dbL0C": 1,
        }

    def seeds(self, p: Problem, soc: Soc) -> Table:
        return cube_space.seeds(p, soc)

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        return cube_schedule(p, t, mixed=p.ib_share != "none")

    def resized(self, p: Problem, soc: Soc, t: Table) -> Table:
        """Keep the grid and the tiles, and cut M anew: a `TCubeTiling` has one block for each core."""
        columns = ceil_div(p.n, t.singleCoreN)
        block = round_up(ceil_div(p.m, t.usedCoreNum // columns), side_units(p)[0])
        block = block if p.format_a == "nz" else np.minimum(block, p.m)
        return t.set(singleCoreM=block, usedCoreNum=ceil_div(p.m, block) * columns)

    def describe(self, tiling: Tiling) -> str:
        return describe_cube_tiling(tiling)

    def header_template(self) -> str:
        return "ascendc/header_templates/matmul.h.j2"

    def ordinary_tilings(self, p: Problem, soc: Soc) -> Table:
        seeds = self.keep_legal(p, soc, self.seeds(p, soc))
        return seeds.take(np.argsort(-seeds.baseM * seeds.baseN * seeds.usedCoreNum, kind="stable"))

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        fields = {"M": p.m, "N": p.n, "Ka": p.k, "Kb": p.k, **tiling, "isBias": int(p.bias)}
        fields["transLength"] = int(_staging_bytes(p, soc, Table(tiling))[0])
        if p.quant == "mx":
            fields["mxTypePara"] = _ONE_SCALE_LOAD_FOR_EACH
        config = "CFG_MDL" if p.ib_share == "none" else "CFG_IBSHARE_NORM"
        rows = (p.a_stride * (p.format_a == "nd"), p.b_stride * (p.format_b == "nd"))
        checked = max(rows) > LONGEST_ROW and soc.arch != ARCH_950
        lines = [
            f"// For a Matmul object built with {config}{', and intrinsicsCheck on' * checked}.",
            "AscendC::tiling::TCubeTiling tiling{};",
            *(f"tiling.{name} = {value};" for name, value in fields.items()),
        ]
        return {"language": "cpp", "text": "\n".join(lines), "fields": fields}

"""`pypto.matmul`: a tiling is the arguments of `pypto.set_cube_tile_shapes`.

PyPTO makes one task of each L0 tile of the output, so the candidates keep mL1 = mL0 and nL1 = nL0.
"""

from typing import Any

import numpy as np

from search_spaces.dtypes import FLOATS
from search_spaces.kernel import DeviceProgram, Evidence, Kernel, Knob
from search_spaces.kernels.catlass import space
from search_spaces.kernels.catlass.base import PLAIN_TYPES
from search_spaces.kernels.catlass.padding import STRIDE_LIMIT
from search_spaces.kernels.catlass.rules import alignment
from search_spaces.kernels.pypto import launch
from search_spaces.kernels.pypto.rules import MX_DEPTH_UNIT, RULES, can_split, l1_bytes
from search_spaces.moves import few_depths, with_quick_form
from search_spaces.problem import Problem
from search_spaces.schedule import Finish, Schedule
from search_spaces.soc import ARCH_950, ARCH_A2, Soc
from search_spaces.table import Table, Tiling, ceil_div, floor_pow2, round_up

_SIDES = ("mL0", "mL1", "kL0", "kAL1", "kBL1", "nL0", "nL1")


def _depth_unit(p: Problem) -> int:
    return MX_DEPTH_UNIT if p.quant == "mx" else alignment(p)


def _quick_depths(p: Problem, soc: Soc, t: Table) -> Table:
    """Give a few depths for double buffers, and a few for single ones."""
    t = Table.join([t, t])
    buffers = np.repeat([2, 1], len(t) // 2)
    l1_limit = (soc.l1_bytes / (buffers * (t.mL1 + t.nL1) * p.in_bytes)).astype(np.int64)
    l0_limit = np.minimum(soc.l0a_bytes // t.mL0, soc.l0b_bytes // t.nL0) // int(2 * p.in_bytes)
    tile, depth, l0_k = few_depths(p, np.full(len(t), p.k), l1_limit, l0_limit, _depth_unit(p))
    return t.take(tile).set(kL0=l0_k, kAL1=depth, kBL1=depth)


@with_quick_form(_quick_depths)
def vary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """Try every kL0, and every L1 depth that is a multiple of it. With a split, that is also the slice."""
    unit = _depth_unit(p)
    fits = np.minimum(soc.l0a_bytes // t.mL0, soc.l0b_bytes // t.nL0) // int(p.in_bytes)
    t, place = t.spread(np.minimum(fits, round_up(p.k, unit)) // unit)
    t = t.set(kL0=(place + 1) * unit)
    fits = soc.l1_bytes // ((t.mL1 + t.nL1) * t.kL0 * int(p.in_bytes))
    t, place = t.spread(np.minimum(fits, ceil_div(p.k, t.kL0)))
    return t.set(kAL1=(place + 1) * t.kL0, kBL1=(place + 1) * t.kL0)


def vary_operand_depth(p: Problem, soc: Soc, t: Table) -> Table:
    """Let either operand load two or four times as deep as the other."""
    parts = [t.set(**{name: t.columns[name] * factor}) for name in ("kAL1", "kBL1") for factor in (2, 4)]
    deeper = Table.join(parts)
    useful = (np.maximum(deeper.kAL1, deeper.kBL1) < p.k + deeper.kL0) & (deeper.enable_split_k == 0)
    return Table.join([t, deeper.take(useful)])


class PyptoMatmul(Kernel):
    name = "pypto.matmul"
    summary = "PyPTO's matmul and scaled_mm, tiled by set_cube_tile_shapes"
    takes = (
        "fp16, bf16, fp32, int8; fp8 and TF32 on Ascend 950; a bias; a batch; NZ; per-channel or MX scales"
    )
    evidence = Evidence(
        rules="PyPTO's manual, and its compiler's verdicts on A2",
        model="no timings of this kernel or of PyPTO's scheduler",
    )
    archs = (ARCH_A2, ARCH_950)
    types = {**PLAIN_TYPES, "int8": ("int32", "fp16", "int8"), "fp8": FLOATS, "fp8_e5m2": FLOATS}
    features = frozenset({"batch", "bias", "quant", "format_a", "format_b", "tf32"})
    knobs = (*(Knob(name) for name in _SIDES), Knob("enable_split_k", 0, 1))
    rules = RULES
    toolchain_parts = ("CANN", "PyPTO")
    carries_over = True
    header_refusal = "PyPTO is tiled from Python: use tilewright_client, or `lookup --native`"
    moves = (vary_depth, vary_operand_depth)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        narrowed = p.dtype == "int8" and p.out_dtype != "int32"
        taken = ("per_channel",) if narrowed else ("none", "mx") if p.dtype.startswith("fp8") else ("none",)
        if p.quant not in taken:
            return f"needs quant={' or '.join(taken)} for {p.out_dtype} from {p.dtype}"
        for layout, stride in ((p.format_a, p.a_stride), (p.format_b, p.b_stride)):
            if layout == "nd" and stride >= STRIDE_LIMIT:
                return "the rows of an ND operand may be at most 65,535 elements long"
            if layout == "nz" and p.dtype in ("fp32", "fp8_e5m2"):
                return f"does not take NZ operands of {p.dtype}"
        return None

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        """Give the first tiling that PyPTO's performance guide recommends, as it has no default."""
        return dict(zip(self.knob_names, (128, 128, 64, 256, 256, 256, 256, 0), strict=True))

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        sources = {"mL1": "mL0", "nL1": "nL0", "kBL1": "kAL1"}
        return self.stock(p, soc) | {
            name: given[source] for name, source in sources.items() if source in given
        }

    def seeds(self, p: Problem, soc: Soc) -> Table:
        tiles = space.output_tiles(p, soc)
        l0_k, l1_k = (np.maximum(depth, _depth_unit(p)) for depth in (tiles.l0_k, tiles.l1_k))
        sides = (tiles.l1_m, tiles.l1_m, l0_k, l1_k, l1_k, tiles.l1_n, tiles.l1_n, 0)
        t = Table(dict(zip(self.knob_names, sides, strict=True)))
        if not can_split(p):
            return t
        few = t.take(space.task_count(p, tiles) < soc.cube_cores)
        deepest = floor_pow2(np.minimum(soc.l1_bytes / ((few.mL1 + few.nL1) * p.in_bytes), p.k / 2))
        split = few.set(kAL1=deepest, kBL1=deepest, enable_split_k=1)
        return Table.join([t, split.take(deepest >= few.kL0)])

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        """Deal the tasks round-robin, and assume that the compiler doubles a buffer wherever two fit."""
        slice_k = np.minimum(t.kAL1, t.kBL1)
        splits = t.enable_split_k > 0
        l1_buffers = 1 + (2 * np.add(*l1_bytes(p, t)) <= soc.l1_bytes)
        return Schedule.of(
            p,
            cores=soc.cube_cores,
            task_m=t.mL0,
            task_n=t.nL0,
            window_m=ceil_div(p.m, t.mL0),
            split_k=np.where(splits, ceil_div(p.k, slice_k), 1),
            split_unit=slice_k,
            l1_ka=t.kAL1,
            l1_kb=t.kBL1,
            l0_k=t.kL0,
            l1a_buffers=l1_buffers,
            l1b_buffers=l1_buffers,
            l0a_buffers=1 + (2 * t.mL0 * t.kL0 * p.in_bytes <= soc.l0a_bytes),
            l0b_buffers=1 + (2 * t.nL0 * t.kL0 * p.in_bytes <= soc.l0b_bytes),
            unit_flag=0,
            # Floats are summed afterwards. Integers add into an output that a pass has cleared.
            finish=(splits & (p.dtype != "int8")) * Finish.REDUCE,
            pad_c=splits & (p.dtype == "int8"),
            mixed=1,
        )

    def device_refusal(self, p: Problem, soc: Soc) -> str | None:
        return launch.refusal(p)

    def device_program(self, p: Problem, soc: Soc, tiling: Tiling) -> DeviceProgram:
        return DeviceProgram(launch.source(p, self.native(p, soc, tiling)["text"]), {}, language="python")

    def describe(self, tiling: Tiling) -> str:
        return super().describe({name: value for name, value in tiling.items() if value != 1})

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        m, k, n = ([tiling[name] for name in _SIDES if name[0] == axis] for axis in "mkn")
        k = k[:2] if k[1] == k[2] else k
        split = bool(tiling["enable_split_k"])
        # By keyword: earlier releases have another flag in fourth place.
        text = f"pypto.set_cube_tile_shapes({m}, {k}, {n}, enable_split_k={split})"
        if p.tf32:
            text += '\nextend_params = {"trans_mode": pypto.TransMode.CAST_RINT}  # pass to pypto.matmul'
        return {"language": "python", "text": text, "m": m, "k": k, "n": n, "enable_split_k": split}

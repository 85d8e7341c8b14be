"""The data sheet of `catlass.dynamic`."""

from typing import Any

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import DeviceProgram, Evidence, Knob
from search_spaces.kernels.catlass import device, streamk
from search_spaces.kernels.catlass.base import KNOBS, CatlassKernel, tiled_schedule
from search_spaces.kernels.catlass.dynamic import candidates
from search_spaces.kernels.catlass.dynamic.params import tiling_params
from search_spaces.kernels.catlass.dynamic.plans import launch_plans
from search_spaces.kernels.catlass.dynamic.rules import RULES
from search_spaces.kernels.catlass.dynamic.stock import stock_tiling
from search_spaces.kernels.catlass.dynamic.variants import (
    Serial,
    as_launched,
    deepest_l0_k,
    pads_output,
    stages,
    tiles_in_task,
)
from search_spaces.kernels.catlass.padding import PAD_ALIGNMENT, nz_bytes
from search_spaces.problem import Problem
from search_spaces.schedule import Control, Finish, Padding, Schedule, Split
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Table, Tiling, round_up

_PER_TOKEN_SLOTS = 2 * 24
"""Example 103 sizes its workspace for 24 cores on every chip."""
_STAGING_SLOTS = 4


class Dynamic(CatlassKernel):
    name = "catlass.dynamic"
    summary = "Matmul that takes its tiles at run time (CATLASS examples 102 and 103)"
    takes = "fp16, bf16; int8 with per-token scales, to fp16 or bf16; ND"
    evidence = Evidence(
        rules="read from the source, which asserts nothing; they admit the example's own choices",
        model="no timings of this kernel",
    )
    archs = (ARCH_A2,)
    types = {"fp16": ("fp16",), "bf16": ("bf16",), "int8": ("fp16", "bf16")}
    features = frozenset({"quant"})
    knobs = (
        *KNOBS,
        Knob("serial", 0, int(Serial.PER_TOKEN)),
        Knob("pad_a", 0, int(Padding.NZ)),
        Knob("pad_b", 0, int(Padding.NZ)),
        Knob("pad_c", 0, int(Padding.ND)),
    )
    rules = RULES
    has_variants = False
    moves = (candidates.vary_variant, candidates.vary_depth, candidates.vary_order)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        wanted = "per_token" if p.dtype == "int8" else "none"
        return None if p.quant == wanted else f"needs quant={wanted} for {p.dtype}"

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return stock_tiling(p, soc)

    def seeds(self, p: Problem, soc: Soc) -> Table:
        return candidates.seeds(p, soc)

    def ordinary_tilings(self, p: Problem, soc: Soc) -> Table:
        """Pad no bf16 operand, although the stock tiling may: for some shapes that gives wrong numbers."""
        t = super().ordinary_tilings(p, soc)
        if p.dtype != "bf16":
            return t
        return t.set(serial=Serial.COMMON, split_k=1, pad_a=0, pad_b=0, pad_c=0).distinct()

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        """The L0 tile follows from the rest."""
        defaults = super().defaults(p, soc, given)
        t = Table({name: max(value, name != "serial") for name, value in (defaults | given).items()})
        return defaults | {"l0_k": max(int(deepest_l0_k(p, soc, t)[0]), p.c0)}

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        pipelined = t.serial != Serial.SMALL
        streams, per_token = t.serial == Serial.STREAM_K, t.serial == Serial.PER_TOKEN
        reduces = (t.serial == Serial.SPLIT_K) | streams
        # A staged output leaves through the vector cores task by task, beside the cube's next task.
        staged = pads_output(t) & (t.serial == Serial.STAGED_OUTPUT)
        return tiled_schedule(
            as_launched(p),
            # Example 103 reads the swizzle, and its kernel then ignores it.
            t.set(swizzle_offset=1, swizzle_direction=0) if per_token.any() else t,
            task_n=t.l1_n * tiles_in_task(p, soc, t),
            l1_n=t.l1_n,
            **dict.fromkeys(("l1a_buffers", "l1b_buffers", "l0a_buffers", "l0b_buffers"), stages(t)),
            split=streams * Split.STREAM,
            unit_flag=pipelined & ~per_token,
            preload=pipelined,
            shuffle_k=pipelined,
            control=Control.RUN_TIME,
            pad_a=t.pad_a,
            pad_b=t.pad_b,
            pad_c=pads_output(t) & ~staged,
            finish=reduces * Finish.REDUCE + staged * Finish.CAST + per_token * Finish.DEQUANTISE,
            mixed=t.serial >= Serial.PADDED,
        )

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        p = as_launched(p)
        a, b = nz_bytes(p, p.m * p.k, p.a_stride), nz_bytes(p, p.k * p.n, p.b_stride)
        return a * (tiling["pad_a"] > 0) + b * (tiling["pad_b"] > 0) + _output_workspace(p, soc, tiling)

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        return tiling_params(p, soc, tiling) | {"workspace_bytes": self.workspace_bytes(p, soc, tiling)}

    def describe(self, tiling: Tiling) -> str:
        return f"{super().describe(tiling)} serial {tiling['serial']}"

    def device_template(self, p: Problem, soc: Soc) -> str:
        return "dynamic_quant" if p.dtype == "int8" else "dynamic"

    def device_program(self, p: Problem, soc: Soc, tiling: Tiling) -> DeviceProgram:
        p = as_launched(p)
        numbers = tiling | {"n1_factor": int(tiles_in_task(p, soc, Table(tiling))[0])}
        return device.program(self, p, soc, numbers, variants=launch_plans())


def _output_workspace(p: Problem, soc: Soc, tiling: Tiling) -> int:
    tile = tiling["l1_m"] * tiling["l1_n"]
    match tiling["serial"]:
        case Serial.PER_TOKEN:
            return _PER_TOKEN_SLOTS * tile * ACCUMULATOR_BYTES
        case Serial.SPLIT_K:
            return max(p.m * p.n * tiling["split_k"] * ACCUMULATOR_BYTES, streamk.LEAST_WORKSPACE_BYTES)
        case Serial.STREAM_K:
            return streamk.partial_sums_bytes(tiling)
        case Serial.STAGED_OUTPUT if tiling["pad_c"]:
            task_bytes = tile * int(tiles_in_task(p, soc, Table(tiling))[0]) * p.out_bytes
            return max(_STAGING_SLOTS * task_bytes * tiling["cores"], streamk.LEAST_WORKSPACE_BYTES)
    return tiling["pad_c"] * p.m * round_up(p.n, PAD_ALIGNMENT) * p.out_bytes

"""`cann.grouped`: GroupedMatmul, behind `npu_grouped_matmul`. It has no bank, only a hint in the call."""

from typing import Any

import numpy as np

from search_spaces.kernel import DeviceProgram, Evidence, Kernel, Knob
from search_spaces.kernels.tcube.schedule import cube_schedule
from search_spaces.problem import MAX_DIMENSION, Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Finish, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Table, Tiling, ceil_div, round_up

_OUTPUTS = {"none": ("int32",), "per_channel": ("fp16", "bf16", "int8"), "per_token": ("fp16", "bf16")}
_HINTS = (16, 32, 64, 96, 128, 256, 512)
_FULL_WAVES = 0.95


class CannGrouped(Kernel):
    """`tuning_config` is the rows that CANN should expect in a group. 0 gives no hint, and is the default."""

    name = "cann.grouped"
    summary = "CANN's GroupedMatmul, tiled through npu_grouped_matmul's tuning_config"
    takes = "groups of fp16, bf16, or int8 with or without scales; a bias; an NZ B. Only int8 has a choice"
    evidence = Evidence(
        rules="read from the source", model="no timings of this kernel; groups are taken to be evenly loaded"
    )
    archs = (ARCH_A2,)
    types = {"fp16": ("fp16",), "bf16": ("bf16",), "int8": ("int32", "fp16", "bf16", "int8")}
    features = frozenset({"groups", "bias", "quant", "format_b"})
    toolchain_parts = ("CANN", "torch_npu")
    header_refusal = "tuning_config is an argument of npu_grouped_matmul: use `export bundle`"
    knobs = (Knob("tuning_config", 0, MAX_DIMENSION),)
    rules = (
        Rule("ROWS", "tuning_config is at most M", lambda p, soc, t: t.tuning_config <= p.m),
        Rule(
            "INT8",
            "tuning_config is 0 unless the operands are int8",
            lambda p, soc, t: np.logical_or(t.tuning_config == 0, p.dtype == "int8"),
        ),
    )

    def limit(self, p: Problem, soc: Soc) -> str | None:
        if p.groups == 1:
            return "needs more than one group"
        if p.out_dtype not in (_OUTPUTS.get(p.quant, ()) if p.dtype == "int8" else (p.dtype,)):
            return f"does not give {p.out_dtype} with quant={p.quant}"
        if p.dtype != "int8" and p.quant != "none":
            return "takes scales only with int8"
        return None

    def stock(self, p: Problem, soc: Soc) -> Tiling:
        return {"tuning_config": 0}

    def seeds(self, p: Problem, soc: Soc) -> Table:
        hints = (ceil_div(p.m, p.loaded_groups), *_HINTS) if p.dtype == "int8" else ()
        return Table({"tuning_config": sorted({0, *(hint for hint in hints if hint <= p.m)})})

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        hints, rows = np.unique(t.tuning_config, return_inverse=True)
        cubes = Table.of([_cube_tiling(p, soc, int(hint)) for hint in [*hints, 0]]).take(rows)
        return cube_schedule(p, cubes, finish=(p.dtype == "int8" and p.out_bytes == 2) * Finish.DEQUANTISE)

    def device_refusal(self, p: Problem, soc: Soc) -> str | None:
        return None if soc.cube_cores == soc.chip_cores else "CANN's operators are measured only on all cores"

    def device_program(self, p: Problem, soc: Soc, tiling: Tiling) -> DeviceProgram:
        """Give no source: the numbers are arguments of torch_npu's own operator."""
        return DeviceProgram("", dict(tiling), language="torch_npu")

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        text = f"torch_npu.npu_grouped_matmul(..., tuning_config=[{tiling['tuning_config']}])"
        return {"language": "python", "text": text}


def _cube_tiling(p: Problem, soc: Soc, hint: int) -> Tiling:
    """Work out the `TCubeTiling` that the operator's host code (ops-transformer) derives from a hint."""
    measured_by_cann = p.out_dtype == "int32" and p.n == 2048 and p.k in (7168, 7680)
    is_tall = 128 < hint <= 256 or (0 < hint <= 128 and measured_by_cann)
    rows, columns = (256, 128) if is_tall else (128, 256)
    rows = min(rows, round_up(p.m, 16))
    # The longer side's operand gets half of L1. The other half also holds the scales and the bias.
    half = soc.l1_bytes // 2
    rest = half - columns * (8 * (p.dtype == "int8") + 4 * p.bias)
    room_a, room_b = (half, rest) if rows > columns else (rest, half)
    step_a, step_b = room_a // (2 * 128 * rows), room_b // (2 * 128 * columns)
    step_a, step_b = (step // min(step_a, step_b) * min(step_a, step_b) for step in (step_a, step_b))
    depth, depth_a = int(128 / p.in_bytes), 2 * step_a
    task_n = _task_columns(p, soc, ceil_div(hint, rows), columns) if hint and p.format_b == "nz" else columns
    if task_n != columns:
        # A wide task keeps all of its A in L1 if it can, with fewer rows if need be.
        room_a = soc.l1_bytes - 2 * step_b * columns * 128 - 2048 * p.bias
        for kept_rows in (rows, min(rows, round_up(hint, 16) + 16)):
            if kept_rows * round_up(p.k, depth) < room_a:
                rows, step_a, depth_a = kept_rows, ceil_div(p.k, depth), ceil_div(p.k, depth)
                break
    return {
        **dict.fromkeys(("stepM", "stepN", "iterateOrder", "dbL0C"), 1),
        **dict.fromkeys(("dbL0A", "dbL0B"), 2),
        **dict.fromkeys(("singleCoreM", "baseM"), rows),
        "usedCoreNum": soc.cube_cores,
        "singleCoreN": task_n,
        "singleCoreK": p.k,
        "baseN": columns,
        "baseK": depth,
        "depthA1": depth_a,
        "depthB1": 2 * step_b,
        "stepKa": step_a,
        "stepKb": step_b,
    }


def _task_columns(p: Problem, soc: Soc, row_tiles: int, columns: int) -> int:
    """Give the widest task that still fills the waves of cores, if every group has `row_tiles` tiles."""
    if p.n < columns or row_tiles * ceil_div(p.n, columns) * p.groups <= soc.cube_cores:
        return columns
    for parts in range(1, soc.cube_cores + 1):
        width = ceil_div(p.n, parts)
        tasks = row_tiles * ceil_div(p.n, width) * p.groups
        if (parts == 1 or width % columns == 0) and tasks >= _FULL_WAVES * round_up(tasks, soc.cube_cores):
            return width
    return columns

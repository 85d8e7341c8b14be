"""The profiler's `kernel_details.csv` and msprof's `op_summary*.csv`."""

import math
import re
from collections.abc import Set
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from search_spaces import FieldError, InputError
from search_spaces.values import parse_int, shown
from tuner.formats.sheets import Row, Sheet, column_key, printable
from tuner.workloads.builder import WorkloadBuilder
from tuner.workloads.operators import Reading, check_tunable, holds_matmul, read_operator
from tuner.workloads.tensors import NotTunable, parse_tensors
from tuner.workloads.workload import WorkloadOptions

_TYPE = ("Type", "OP Type")
_DURATION = ("Duration(us)", "Task Duration(us)")
_START = ("Start Time(us)", "Task Start Time(us)")
_TENSORS = tuple(
    f"{side} {part}" for side in ("Input", "Output") for part in ("Shapes", "Data Types", "Formats")
)
_NOT_RECORDED = ("", "N/A")
_HOW_TO_RECORD = (
    "has no operator shapes. Profile again with torch_npu.profiler.profile(record_shapes=True, "
    "experimental_config=_ExperimentalConfig(profiler_level=ProfilerLevel.Level1)), or msprof --task-time=l1"
)


def is_profile_header(keys: Set[str]) -> bool:
    return all(any(column_key(name) in keys for name in names) for names in (_TYPE, _DURATION))


def profiles_in(folder: Path) -> list[Path]:
    """One file for each run: torch_npu makes its file from msprof's, and each msprof export adds a copy."""
    if details := sorted(folder.rglob("kernel_details.csv")):
        return details
    summaries = sorted(folder.rglob("op_summary*.csv"))
    return list({(path.parent, re.sub(r"_[0-9]{14,}$", "", path.stem)): path for path in summaries}.values())


def read_profile(sheet: Sheet, options: WorkloadOptions, builder: WorkloadBuilder) -> None:
    if not (sheet.has("Input Shapes") and sheet.has("Output Shapes")):
        raise InputError(f"{sheet.name} {_HOW_TO_RECORD}")
    for name in _TENSORS:
        if not sheet.has(name):
            raise sheet.fault(sheet.header_line, name, "is missing from the header")
    type_column, duration_column, start_column = (
        next(filter(sheet.has, names), names[0]) for names in (_TYPE, _DURATION, _START)
    )
    active_groups = parse_int("active_groups", options.fields.get("active_groups") or 0)
    matmuls, has_shapes, last_transfer = 0, False, None
    row = None
    for row in sheet:
        op_type, time_us = row[type_column], _duration_us(row, duration_column)
        has_shapes = has_shapes or row["Input Shapes"].strip('"').upper() not in _NOT_RECORDED
        # A collective is listed twice: as itself, and as the kernel that ran it.
        transfer = (row.get(start_column), time_us) if op_type.lower().startswith("hcom") else None
        if transfer is None or transfer != last_transfer:
            builder.add_profiled(time_us)
        last_transfer = transfer or last_transfer
        if holds_matmul(op_type):
            matmuls += 1
            _add(row, op_type, time_us, active_groups, builder)
    if row is not None and not has_shapes:
        raise InputError(f"{sheet.name} {_HOW_TO_RECORD}")
    if not matmuls:
        raise InputError(f"{sheet.name} is a profile with no matmul in it")


def _duration_us(row: Row, column: str) -> float:
    """Zero where the profiler has no time for a task."""
    text = row[column]
    try:
        time_us = 0.0 if text.upper() == "N/A" else float(text)
    except ValueError:
        time_us = math.nan
    if not 0 <= time_us < 1e15:
        raise row.sheet.fault(row.line, column, f"{shown(text)} is not a time in microseconds")
    return time_us


def _add(row: Row, op_type: str, time_us: float, active_groups: int, builder: WorkloadBuilder) -> None:
    cells = tuple(row.cells[row.sheet.positions[column_key(name)]].strip() for name in _TENSORS)
    with row.blamed():
        try:
            reading = _read(op_type, cells, active_groups, row.get("HF32 Eligible", "").upper() == "YES")
        except NotTunable as reason:
            builder.skip(printable(op_type), str(reason), time_us=time_us)
        else:
            builder.add(reading.problem, 1, time_us, op_type, reading.assumed)


@lru_cache(maxsize=4096)
def _read(op_type: str, cells: tuple[str, ...], active_groups: int, hf32: bool) -> Reading:
    check_tunable(op_type)
    for name, cell in zip(_TENSORS, cells, strict=True):
        if not cell:
            raise FieldError(name, "is empty; is the row cut short?")
        if cell.strip('"').upper() == "N/A":
            raise NotTunable("its shapes were not recorded")
    inputs, outputs = parse_tensors("Input Shapes", *cells[:3]), parse_tensors("Output Shapes", *cells[3:])
    reading = read_operator(op_type, inputs, outputs[0])
    if hf32 and reading.problem.dtype == "fp32":
        reading = reading.assuming("it ran in HF32 mode, and was read as full fp32")
    return _with_load(reading, active_groups) if reading.problem.groups > 1 else reading


def _with_load(reading: Reading, active_groups: int) -> Reading:
    p = replace(reading.problem, active_groups=min(active_groups, reading.problem.groups))
    load = f"its {p.m} rows were assumed full and spread evenly over {p.loaded_groups} of {p.groups} groups"
    return Reading(p, (*reading.assumed, f"M is a capacity; {load} (--active-groups)"))

"""Adds a profile's matmuls to a workload, and lists whatever else kept the cube busy."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from search_spaces import FieldError, InputError
from search_spaces.values import parse_int
from tuner.formats.sheets import printable
from tuner.workloads.builder import MAX_PROBLEMS, WorkloadBuilder
from tuner.workloads.profiles.cube_work import Work, is_ai_cpu_twin, work_by_name
from tuner.workloads.profiles.operators import has_reader, read_operator
from tuner.workloads.profiles.product import Reading
from tuner.workloads.profiles.tasks import HOW_TO_RECORD, TENSOR_COLUMNS, Task
from tuner.workloads.profiles.tensors import NotTunable, parse_tensors
from tuner.workloads.workload import WorkloadOptions

# The first of these that a folder holds is read: the later ones are other exports of the same run.
_FILE_NAMES = (
    "kernel_details.csv",
    "op_summary*.csv",
    "ascend_*_profiler*.db",
    "msprof_*.db",
    "kernel_details*.csv",
)
_NOT_RECORDED = ("", "N/A")
_CUBE_CORES = ("AI_CORE", "MIX_AIC")
_VECTOR_CORES = ("AI_VECTOR_CORE", "MIX_AIC", "MIX_AIV")
_UNKNOWN_OPERATOR = "it runs on the cube, and its matmuls cannot be read from its shapes"


def profiles_in(folder: Path) -> list[Path]:
    """Find one file for each run. Each msprof export adds a copy with a later time in its name."""
    for pattern in _FILE_NAMES:
        if paths := sorted(folder.rglob(pattern)):
            return list({(p.parent, re.sub(r"_[0-9]{14,}$", "", p.stem)): p for p in paths}.values())
    return []


def read_profile(
    name: str, tasks: Iterable[Task], options: WorkloadOptions, builder: WorkloadBuilder
) -> None:
    active_groups = parse_int("active_groups", options.fields.get("active_groups") or 0)
    unknown = _UnknownOperators()
    rows, matmuls, has_shapes, last_transfer = 0, 0, False, None
    for task in tasks:
        rows += 1
        has_shapes = has_shapes or task.get("Input Shapes").strip('"').upper() not in _NOT_RECORDED
        core, work, reading = task.get("Accelerator Core").upper(), work_by_name(task.op_type), None
        if task.op_type.lower().startswith("hcom"):
            # A collective is listed twice: as itself, and as the kernel that ran it.
            earlier, last_transfer = last_transfer, (task.get("Start Time(us)"), task.time_us)
            if earlier == last_transfer:
                continue
        elif is_ai_cpu_twin(task, core):
            continue
        builder.add_profiled(task.time_us)
        if work is Work.MATMUL and (core != "AI_VECTOR_CORE" or has_reader(task.op_type)):
            matmuls += 1
            reading = _add_matmul(task, core, active_groups, builder)
        elif work is Work.OTHER_ALGORITHM and core != "AI_VECTOR_CORE":
            builder.add_other_cube_work(printable(task.op_type), task.time_us)
        else:
            unknown.add(task, core)
        if options.on_task:
            options.on_task(task, reading)
    if rows and not has_shapes:
        raise InputError(f"{name} {HOW_TO_RECORD}")
    if not unknown.list_cube_work(builder) and not matmuls:
        raise InputError(f"{name} is a profile with no matmul in it")


class _UnknownOperators:
    """Finds those that use the cube: by the MAC pipe's ratio, or else by their kind of core."""

    def __init__(self) -> None:
        self._calls: Counter[tuple[str, bool]] = Counter()
        self._times_us: defaultdict[tuple[str, bool], float] = defaultdict(float)
        self._has_vector_cores = False

    def add(self, task: Task, core: str) -> None:
        self._has_vector_cores = self._has_vector_cores or core in _VECTOR_CORES
        ratio = None if core == "AI_VECTOR_CORE" else task.number("aic_mac_ratio")
        is_on_cube = core in _CUBE_CORES if ratio is None else ratio > 0
        if is_on_cube and len(self._calls) < MAX_PROBLEMS:
            key = printable(task.op_type), ratio is not None
            self._calls[key] += 1
            self._times_us[key] += task.time_us

    def list_cube_work(self, builder: WorkloadBuilder) -> int:
        """Add them as not tunable, and give their count."""
        # Where one core holds both units, as on the 310P, every operator is said to run on AI_CORE.
        found = [(name, by_ratio) for name, by_ratio in self._calls if by_ratio or self._has_vector_cores]
        for key in found:
            builder.skip(key[0], _UNKNOWN_OPERATOR, self._calls[key], self._times_us[key] / self._calls[key])
        return len(found)


def _add_matmul(task: Task, core: str, active_groups: int, builder: WorkloadBuilder) -> Reading | None:
    cells, hf32 = [task.get(name) for name in TENSOR_COLUMNS], task.get("HF32 Eligible").upper() == "YES"
    try:
        if core == "AI_CPU":
            reading: Reading | str = "it ran on the AI CPU, and not on the cube"
        else:
            reading = _read(task.op_type, tuple(cells), active_groups, hf32)
        if isinstance(reading, str):
            builder.skip(printable(task.op_type), reading, time_us=task.time_us)
            return None
        op_type = printable(task.op_type)
        builder.add(reading.problem, 1, task.time_us, op_type, reading.assumed, is_part=reading.is_part)
    except FieldError as error:
        raise InputError(f"{task.source}, {task.place}, column {error.field}: {error.reason}") from None
    except InputError as error:
        raise InputError(f"{task.source}, {task.place}: {error}") from None
    builder.chip_clues.add(task)
    return reading


@lru_cache(maxsize=4096)
def _read(op_type: str, cells: tuple[str, ...], active_groups: int, hf32: bool) -> Reading | str:
    """Give the operator's problem, or the reason why it has none."""
    if not has_reader(op_type):
        return "a fused or special operator, whose matmuls no kernel here can tile"
    try:
        if not any(cells):
            raise NotTunable("its shapes were not recorded")
        for name, cell in zip(TENSOR_COLUMNS, cells, strict=True):
            if not cell:
                raise FieldError(name, "is empty; is the row cut short?")
            if cell.strip('"').upper() == "N/A":
                raise NotTunable("its shapes were not recorded")
        inputs, outputs = (
            parse_tensors("Input Shapes", *cells[:3]),
            parse_tensors("Output Shapes", *cells[3:]),
        )
        reading = read_operator(op_type, inputs, outputs[0])
    except NotTunable as reason:
        return str(reason)
    if hf32 and reading.problem.dtype == "fp32":
        reading = reading.assuming("it ran in HF32 mode, and was read as full fp32")
    return _with_load(reading, active_groups) if reading.problem.groups > 1 else reading


def _with_load(reading: Reading, active_groups: int) -> Reading:
    p = replace(reading.problem, active_groups=min(active_groups, reading.problem.groups))
    load = f"its {p.m} rows were assumed full and spread evenly over {p.loaded_groups} of {p.groups} groups"
    return reading.assuming(f"M is a capacity; {load} (--active-groups)", active_groups=p.active_groups)

"""One task of a profile, with the same column names whichever tool wrote the file."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from search_spaces import InputError
from search_spaces.values import shown
from tuner.formats.sheets import Sheet, column_key

TENSOR_COLUMNS = tuple(
    f"{side} {part}" for side in ("Input", "Output") for part in ("Shapes", "Data Types", "Formats")
)
HOW_TO_RECORD = (
    "has no operator shapes. Profile again with torch_npu.profiler.profile(record_shapes=True, "
    "experimental_config=_ExperimentalConfig(profiler_level=ProfilerLevel.Level1)), or msprof --task-time=l1"
)
# torch_npu's name for a column, then those of msprof, of msprof-analyze's export and of older releases.
_OTHER_NAMES = {
    "Type": ("OP Type",),
    "Name": ("Op Name",),
    "Accelerator Core": ("Task Type",),
    "Duration(us)": ("Task Duration(us)", "task_duration"),
    "Start Time(us)": ("Task Start Time(us)", "task_start_time"),
    "Block Dim": ("Block Num",),
    "Mix Block Dim": ("Mix Block Num",),
    "aicore_time(us)": ("aicore_time",),
    "aic_total_cycles": ("total_cycles",),
    **{
        f"aic_{pipe}_ratio": (f"{pipe}_ratio", f"aic_{pipe}_ratio_extra")
        for pipe in ("mac", "scalar", "mte1", "mte2", "fixpipe")
    },
}


@dataclass(slots=True)
class Task:
    """One run of one operator. Its other cells are parsed only when they are asked for."""

    source: str
    place: str
    """Such as `line 12`."""
    op_type: str
    time_us: float
    """Zero where the profiler has no time for it."""
    columns: Mapping[str, int]
    cells: Sequence[object]

    def get(self, column: str, default: str = "") -> str:
        """Give a cell by the name that `kernel_details.csv` has for its column."""
        place = self.columns.get(column_key(column))
        cell = None if place is None else self.cells[place]
        return default if cell is None else str(cell).strip()

    def number(self, column: str) -> float | None:
        """Give None where the column is missing, or holds no number."""
        try:
            number = float(self.get(column))
        except ValueError:
            return None
        return number if math.isfinite(number) else None


def is_profile_header(keys: Set[str]) -> bool:
    columns = _with_usual_names(dict.fromkeys(keys, 0))
    return column_key("Type") in columns and column_key("Duration(us)") in columns


def csv_tasks(sheet: Sheet) -> Iterator[Task]:
    """Give the rows of a sheet whose header passes `is_profile_header`."""
    if not (sheet.has("Input Shapes") and sheet.has("Output Shapes")):
        raise InputError(f"{sheet.name} {HOW_TO_RECORD}")
    for name in TENSOR_COLUMNS:
        if not sheet.has(name):
            raise sheet.fault(sheet.header_line, name, "is missing from the header")
    columns = _with_usual_names(sheet.positions)
    op_type, duration = columns[column_key("Type")], columns[column_key("Duration(us)")]
    # A shape such as 512,64 holds no decimal comma.
    numeric = [place for key, place in sheet.positions.items() if "shapes" not in key]
    for row in sheet:
        cells = row.cells
        if sheet.delimiter == ";":
            cells = [row.at(place) if place in numeric else cell for place, cell in enumerate(cells)]
        time_us = _duration_us(cells[duration].strip())
        if not 0 <= time_us < 1e15:
            reason = f"{shown(cells[duration])} is not a time in microseconds"
            raise sheet.fault(row.line, sheet.header[duration], reason)
        yield Task(sheet.name, f"line {row.line}", cells[op_type].strip(), time_us, columns, cells)


def _with_usual_names(positions: Mapping[str, int]) -> dict[str, int]:
    columns = dict(positions)
    for name, others in _OTHER_NAMES.items():
        for key in map(column_key, others):
            if key in positions:
                columns.setdefault(column_key(name), positions[key])
    return columns


def _duration_us(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0.0 if text.upper() == "N/A" else math.nan

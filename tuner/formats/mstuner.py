"""The result CSV of msTuner, CATLASS's own tuner. It times one cold run of each tiling, on all cores."""

import re
from collections import defaultdict

from db import Measurement
from search_spaces import KERNELS, FieldError, InputError, Problem, Soc
from search_spaces.kernels.catlass.padding import needs_padding
from search_spaces.target import who_would_take
from search_spaces.values import parse_positive, shown
from tuner.formats.measurement_csv import fingerprinted, left_out_note
from tuner.formats.sheets import Row, Sheet, column_key
from tuner.formats.slips import check_time

_DURATION = "task_duration(us)"
HEADER = frozenset(map(column_key, (_DURATION, "description", "m", "n", "k")))

_DESCRIPTION = re.compile(
    r"catlass_gemm_(?:[0-9]+_)?(?P<kernel>\w+)"
    r"_(?P<dtype>[a-z0-9]+)x(?P<a>[a-z]+)_(?P=dtype)x(?P<b>[a-z]+)_(?P<out_dtype>[a-z0-9]+)x(?P<c>[a-z]+)"
    r"_(?P<l1_m>[0-9]+)x(?P<l1_n>[0-9]+)x(?P<l1_k>[0-9]+)_(?P<l0_m>[0-9]+)x(?P<l0_n>[0-9]+)x(?P<l0_k>[0-9]+)"
    r"_swizzle(?P<swizzle_offset>[0-9]+)x(?P<swizzle_direction>[0-9]+)"
)
_PADDINGS = {
    "optimized_matmul_without_padding": (False, False),
    "optimized_matmul_padding_a_only": (True, False),
    "optimized_matmul_padding_b_only": (False, True),
    "optimized_matmul_padding_ab": (True, True),
}
_KERNELS = {
    "basic_matmul": "catlass.basic",
    "ascend950_basic_matmul": "catlass.basic",
    "quant_matmul": "catlass.quant",
    "grouped_matmul_slice_m": "catlass.grouped",
    **dict.fromkeys(_PADDINGS, "catlass.optimized"),
}
_LAYOUTS = {"rowmajor": ("nd", False), "columnmajor": ("nd", True), "zn": ("nz", False), "nz": ("nz", True)}
_KEPT_COLUMNS = ("case_id", "device_id", "description")
_DESCRIBED = ("operation", "A", "B", "C")
"""These only repeat what the description says."""


def read_mstuner(sheet: Sheet, soc: Soc) -> tuple[list[Measurement], list[str]]:
    """Give the measurements, and notes on every row and column that was not read."""
    found = []
    left_out: dict[str, list[int]] = defaultdict(list)
    for row in sheet:
        with row.blamed():
            result = _measurement(row, soc)
            if isinstance(result, str):
                left_out[result].append(row.line)
            else:
                check_time(result, _DURATION)
                found.append(result)
    notes = [left_out_note(lines, reason) for reason, lines in left_out.items()]
    return fingerprinted(found), notes + sheet.notes((*HEADER, *_KEPT_COLUMNS, *_DESCRIBED, "group_count"))


def _measurement(row: Row, soc: Soc) -> Measurement | str:
    """Read a row, or say why it is left out. Types come from the description, never from column C."""
    parts = _DESCRIPTION.fullmatch(row["description"].lower())
    if parts is None:
        raise FieldError("description", f"{shown(row['description'])} is not the name of an msTuner kernel")
    name = parts["kernel"]
    if re.fullmatch(r"0+(\.0*)?", row[_DURATION]):
        return "msTuner did not measure them"
    if name not in _KERNELS or not {parts["a"], parts["b"], parts["c"]} <= _LAYOUTS.keys():
        return f"Tilewright has no kernel like msTuner's {name}"
    kernel, problem = KERNELS[_KERNELS[name]], _problem(row, parts)
    if name in _PADDINGS and _PADDINGS[name] != needs_padding(problem):
        return f"{name} pads other operands than {kernel.name} does for that shape"
    if reason := kernel.unsupported(problem, soc):
        return f"{kernel.name} on {soc.name} refuses the problem ({reason}); {who_would_take(soc, problem)}"
    if name.startswith("ascend950") != soc.name.startswith("Ascend950"):
        raise InputError(f"{name} does not run on {soc.name}: check --soc")
    return Measurement(
        soc,
        kernel,
        problem,
        kernel.parse_tiling(problem, soc, parts.groupdict() | {"cores": soc.cube_cores}),
        "cold",
        parse_positive(_DURATION, row[_DURATION]),
        origin="mstuner",
        extra={column: row[column] for column in _KEPT_COLUMNS if row.get(column)},
    )


def _problem(row: Row, parts: re.Match[str]) -> Problem:
    values: dict[str, object] = {axis: row[axis] for axis in "mnk"}
    for operand in "abc":
        values[f"format_{operand}"], values[f"trans_{operand}"] = _LAYOUTS[parts[operand]]
    if parts["kernel"] == "quant_matmul":
        values["quant"] = "per_token"
    if parts["kernel"] == "grouped_matmul_slice_m":
        values["groups"] = row.get("group_count")
    return Problem.parse(values | {"dtype": parts["dtype"], "out_dtype": parts["out_dtype"]})

"""A CSV of problems: the problem's fields as columns, and optionally `calls`."""

import difflib
from collections.abc import Set

from search_spaces import FieldError, InputError, Problem
from search_spaces.problem import FIELDS
from search_spaces.values import parse_int, shown
from tuner.formats.sheets import Row, Sheet, column_key, printable
from tuner.workloads.builder import MAX_CALLS, WorkloadBuilder
from tuner.workloads.workload import WorkloadOptions

_COLUMNS = {column_key(name): name for name in (*FIELDS, "active_groups", "calls")}


def is_list_header(keys: Set[str]) -> bool:
    """Two of the three are enough, so that the missing one can be named."""
    return len({"m", "n", "k"} & keys) >= 2


def read_list(sheet: Sheet, options: WorkloadOptions, builder: WorkloadBuilder) -> None:
    for name in "mnk":
        if not sheet.has(name):
            raise sheet.fault(sheet.header_line, name, "is missing from the header")
    # A wrong option is reported as itself, and not against the first row that it fills.
    Problem.from_shape("1x1x1", {**options.fields, "active_groups": None})
    columns = [name for name in _COLUMNS.values() if sheet.has(name)]
    assumed = _misspelt_columns(sheet)
    row = None
    for row in sheet:
        with row.blamed():
            values = {name: row[name] for name in columns if row[name]}
            builder.add(
                _problem(values, options), _calls(row), assumed=assumed, layer=printable(row.get("layer", ""))
            )
    if row is None:
        raise InputError(f"{sheet.name} has a header and no problems")
    builder.note(*sheet.notes([*columns, "layer"]))


def _problem(values: dict[str, str], options: WorkloadOptions) -> Problem:
    given = {**options.fields, **values}
    if "active_groups" not in values and parse_int("groups", given.get("groups") or 1) == 1:
        given.pop("active_groups", None)
    return Problem.parse(given)


def _calls(row: Row) -> int:
    calls = parse_int("calls", row.get("calls") or 1)
    if not 1 <= calls <= MAX_CALLS:
        raise FieldError("calls", f"must be from 1 to {MAX_CALLS:,}, not {calls}")
    return calls


def _misspelt_columns(sheet: Sheet) -> tuple[str, ...]:
    """Other columns are the user's own, but one that is nearly a field was probably meant as it."""
    absent = [key for key in _COLUMNS if key not in sheet.positions]
    return tuple(
        f"column {shown(title)} was ignored; the field is called {_COLUMNS[key]}"
        for title in sheet.header
        if column_key(title) not in _COLUMNS
        for key in difflib.get_close_matches(column_key(title), absent, n=1, cutoff=0.75)
    )

"""The measurement CSV, Tilewright's interchange format.

A row's fingerprint comes from its content, so it is stored once however often and by whatever way it arrives.
"""

import csv
import hashlib
import io
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from db import Measurement, Status
from search_spaces import L2, FieldError, InputError, Problem, Target, get_kernel, get_soc
from search_spaces.problem import FIELDS
from search_spaces.target import parse_l2, who_would_take
from search_spaces.values import parse_choice, parse_int, parse_positive, shown
from search_spaces.wording import counted
from tuner.formats.sheets import Row, Sheet, column_key, open_sheet, spreadsheet_text
from tuner.formats.slips import check_tile_columns, check_time

HEADER = frozenset({"soc", "kernel", "m", "n", "k"})

_PROBLEM = ("soc", "kernel", *FIELDS, "active_groups", "max_cores")
_TEXTS = ("detail", "origin", "host", "toolchain", "method")
_RESULT = ("l2", "time_us", "status", "samples_us", *_TEXTS)
_IDENTITY = "measurement_id"
_VENDOR = "vendor_us"
_NAMED_LINES = 20
_STATUSES = {status.value: status.value for status in Status}
_ALWAYS = ("m", "n", "k", "dtype", "out_dtype", "trans_a", "trans_b")


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value).strip()


_DEFAULTS = {name: _text(value) for name, value in Problem(1, 1, 1).to_fields().items()} | {
    "status": "ok",
    "weight_dtype": "",
}


def open_measurement_csv(path: Path) -> Sheet:
    return open_sheet(path, lambda keys: keys >= HEADER, "soc, kernel, m, n and k")


def row_l2(row: Row) -> L2 | None:
    return parse_l2(row["l2"]) if row.get("l2") else None


def row_target(row: Row) -> Target:
    """Read a row's target. An unknown L2 policy is taken as cold, and the kernel may refuse the problem."""
    limit = parse_int("max_cores", row["max_cores"]) if row.get("max_cores") else None
    return Target(
        get_soc(row["soc"], limit), get_kernel(row["kernel"]), Problem.parse(row), row_l2(row) or "cold"
    )


def read_measurements(path: Path) -> list[Measurement]:
    """Give one for each row, illegal tilings and failures too; then CANN's own times from `vendor_us`."""
    return read_sheet(open_measurement_csv(path))[0]


def read_sheet(sheet: Sheet) -> tuple[list[Measurement], list[str]]:
    """Give what `read_measurements` does, and notes on every row and column that was not read."""
    found, identities, stock, untimed = [], [], [], []
    for row in sheet:
        if sheet.has("time_us") and not any(map(row.get, ("time_us", "status", "samples_us"))):
            untimed.append(row.line)  # `candidates` writes such rows, and a user may time only some.
            continue
        with row.blamed():
            found.append(_measurement(row))
            identities.append(_typed(row.get(_IDENTITY, "")))
            stock += vendor_times(found[-1])
    if untimed and not found:
        raise sheet.fault(untimed[0], "time_us", "is empty in every row: fill in the measured times")
    unique = {m.fingerprint: m for m in fingerprinted(found, identities) + stock}
    notes = [*sheet.notes(), *_unread_columns(sheet, found)]
    if nameless := [str(number) for number, name in enumerate(sheet.header, 1) if not column_key(name)]:
        notes.append(f"ignored {counted(len(nameless), 'column')} with no name: {', '.join(nameless)}")
    if untimed:
        notes.append(left_out_note(untimed, "they have no time_us"))
    return list(unique.values()), notes


def left_out_note(lines: Sequence[int], reason: str) -> str:
    named = ", ".join([*map(str, lines[:_NAMED_LINES]), *(["..."] if lines[_NAMED_LINES:] else [])])
    return f"left out {counted(len(lines), 'row')} ({'lines' if lines[1:] else 'line'} {named}): {reason}"


def _unread_columns(sheet: Sheet, found: Sequence[Measurement]) -> list[str]:
    """Name the columns that no row's kernel reads, or that a row fills though its own kernel does not."""
    kernels = {m.kernel for m in found}
    read = {key for kernel in kernels for key in _known_columns(kernel.knob_names)}
    filled = {column_key(name) for m in found for name in m.extra}
    unread = (sheet.positions.keys() - read) | filled
    if any(kernel.bank_operator for kernel in kernels):
        unread.discard(column_key(_VENDOR))
    names = [shown(name) for name in sheet.header if found and column_key(name) in unread]
    if not names:
        return []
    return [
        f"ignored {counted(len(names), 'column')}, kept only as text for `export csv`: {', '.join(names)}"
    ]


def fingerprinted(batch: Sequence[Measurement], identities: Sequence[str] = ()) -> list[Measurement]:
    """Name each row by its content, and number equal ones. An exported row keeps its name until edited."""
    seen: Counter[str] = Counter()
    named = []
    for m, identity in zip(batch, identities or [""] * len(batch), strict=True):
        digest = _digest(m)
        fingerprint, _, check = identity.rpartition("/")
        if not fingerprint or check != digest[:8]:
            seen[digest] += 1
            fingerprint = f"{digest}-{seen[digest]}"
        named.append(replace(m, fingerprint=fingerprint))
    return named


def own_rows(batch: Sequence[Measurement]) -> list[Measurement]:
    """Leave out the stock times that other rows carry as their `vendor_us`."""
    carried = {stock.fingerprint for m in batch for stock in vendor_times(m)}
    return [m for m in batch if m.fingerprint not in carried]


def measurements_text(batch: Iterable[Measurement]) -> tuple[str, int]:
    """Give the file and its number of rows. A stock time that is a row's `vendor_us` is not repeated."""
    stored = list(batch)
    rows = [{**_cells(m), **m.extra, **_identity(m)} for m in own_rows(stored)]
    knobs = [name for m in stored for name in m.kernel.knob_names]
    used = {column_key(name): name for row in reversed(rows) for name in row}
    wanted = {*used, *map(column_key, ("soc", "kernel", *_ALWAYS, *knobs, "l2", "time_us"))}
    header: dict[str, str] = {}
    for name in dict.fromkeys((*_PROBLEM, *knobs, *_RESULT, *used.values())):
        if column_key(name) in wanted:
            header.setdefault(column_key(name), name)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(spreadsheet_text, header.values()))
    for row in rows:
        by_key = {column_key(name): cell for name, cell in (_DEFAULTS | row).items()}
        writer.writerow(spreadsheet_text(by_key.get(key, "")) for key in header)
    return text.getvalue(), len(rows)


def _measurement(row: Row) -> Measurement:
    t = row_target(row)
    if reason := t.kernel.unsupported(t.problem, t.soc):
        others = who_would_take(t.soc, t.problem)
        raise InputError(f"{t.kernel.name} cannot have run this problem: {reason}; {others}")
    is_vendors = not any(row.get(name) for name in t.kernel.knob_names) and t.stock() is None
    status = Status(parse_choice("status", row.get("status") or Status.OK, _STATUSES))
    detail, origin, host, toolchain, method = (_typed(row.get(name, "")) for name in _TEXTS)
    check_tile_columns(row, t.kernel)
    if status == Status.OK and not row.sheet.has("time_us"):
        raise FieldError("time_us", "is missing: give each row's time under that name, in microseconds")
    known = _known_columns(t.kernel.knob_names)
    measurement = Measurement(
        t.soc,
        t.kernel,
        t.problem,
        None if is_vendors else t.kernel.parse_tiling(t.problem, t.soc, row),
        row_l2(row),
        parse_positive("time_us", row.get("time_us", "")) if status == Status.OK else None,
        status,
        tuple(parse_positive("samples_us", sample) for sample in row.get("samples_us", "").split()),
        detail,
        origin,
        host,
        toolchain,
        {_typed(name): _typed(row[name]) for name in row if column_key(name) not in known and row[name]},
        method=method,
    )
    check_time(measurement)
    if measurement.time_us and measurement.samples_us:
        check_time(replace(measurement, time_us=max(measurement.samples_us)), "samples_us")
    return measurement


@cache
def _known_columns(knobs: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(column_key, ("", *_PROBLEM, *knobs, *_RESULT, _IDENTITY)))


def vendor_times(m: Measurement) -> list[Measurement]:
    """Beside a bank row, `vendor_us` is the time without one: one measurement, though rows repeat it."""
    cells = [cell for name, cell in m.extra.items() if column_key(name) == column_key(_VENDOR)]
    if not cells or not m.kernel.bank_operator:
        return []
    time_us = parse_positive(_VENDOR, cells[0])
    stock = replace(m, tiling=None, time_us=time_us, status=Status.OK, samples_us=(), detail="", extra={})
    check_time(stock, _VENDOR)
    return fingerprinted([stock])


def _typed(cell: str) -> str:
    """The text as it was before `spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and spreadsheet_text(cell[1:]) == cell else cell


def _cells(m: Measurement) -> dict[str, str]:
    """Without defaults and blanks, so that a field added later changes no fingerprint."""
    values = {
        "soc": m.soc.name,
        "kernel": m.kernel.name,
        "max_cores": "" if m.soc.key == m.soc.name else m.soc.cube_cores,
        **m.problem.to_fields(),
        "weight_dtype": "" if m.problem.weight_dtype == m.problem.dtype else m.problem.weight_dtype,
        **(m.tiling or {}),
        "l2": m.l2 or "",
        "time_us": f"{m.time_us:.10g}" if m.time_us else "",
        "status": m.status.value,
        "samples_us": " ".join(f"{sample:.10g}" for sample in m.samples_us),
        **{name: getattr(m, name) for name in _TEXTS},
    }
    cells = {name: _text(value) for name, value in values.items()}
    return {
        name: cell
        for name, cell in cells.items()
        if cell and (name in _ALWAYS or cell != _DEFAULTS.get(name))
    }


def _digest(m: Measurement) -> str:
    """Without the pass-through columns: a file that has gained a column holds the same measurements."""
    content = sorted((name, cell.split()) for name, cell in _cells(m).items())
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]


def _identity(m: Measurement) -> dict[str, str]:
    """Only where the content does not give the fingerprint: a device's own result, or a repeated row."""
    digest = _digest(m)
    return {} if m.fingerprint == f"{digest}-1" else {_IDENTITY: f"{m.fingerprint}/{digest[:8]}"}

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
from search_spaces import L2, InputError, Kernel, Problem, Target, get_kernel, get_soc
from search_spaces.problem import FIELDS
from search_spaces.target import parse_l2
from search_spaces.values import parse_choice, parse_int, parse_positive
from tuner.formats.sheets import Row, Sheet, column_key, open_sheet, spreadsheet_text

HEADER = frozenset({"soc", "kernel", "m", "n", "k"})

_PROBLEM = ("soc", "kernel", *FIELDS, "active_groups", "max_cores")
_TEXTS = ("detail", "origin", "host", "toolchain", "method")
_RESULT = ("l2", "time_us", "status", "samples_us", *_TEXTS)
_IDENTITY = "measurement_id"
_VENDOR = "vendor_us"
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
    """An unknown L2 policy is taken as cold. The kernel may still refuse the problem."""
    limit = parse_int("max_cores", row["max_cores"]) if row.get("max_cores") else None
    return Target(
        get_soc(row["soc"], limit), get_kernel(row["kernel"]), Problem.parse(row), row_l2(row) or "cold"
    )


def read_measurements(path: Path) -> list[Measurement]:
    """One for each row, illegal tilings and failures included; then CANN's own times from `vendor_us`."""
    found, identities, stock = [], [], []
    for row in open_measurement_csv(path):
        with row.blamed():
            found.append(_measurement(row))
            identities.append(_typed(row.get(_IDENTITY, "")))
            stock += vendor_times(found[-1])
    unique = {m.fingerprint: m for m in fingerprinted(found, identities) + stock}
    return list(unique.values())


def fingerprinted(batch: Sequence[Measurement], identities: Sequence[str] = ()) -> list[Measurement]:
    """Equal rows of a file are numbered, so each counts. An exported row keeps its identity until edited."""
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
    """Without the stock times that other rows carry as their `vendor_us`."""
    carried = {stock.fingerprint for m in batch for stock in vendor_times(m)}
    return [m for m in batch if m.fingerprint not in carried]


def measurements_text(batch: Iterable[Measurement]) -> tuple[str, int]:
    """The file and its number of rows. A stock time that a row's `vendor_us` gives is not written again."""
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
        raise InputError(f"{t.kernel.name} cannot have run this problem: {reason}")
    is_vendors = not any(row.get(name) for name in t.kernel.knob_names) and t.stock() is None
    status = Status(parse_choice("status", row.get("status") or Status.OK, _STATUSES))
    detail, origin, host, toolchain, method = (_typed(row.get(name, "")) for name in _TEXTS)
    known = _known_columns(t.kernel)
    return Measurement(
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


@cache
def _known_columns(kernel: Kernel) -> frozenset[str]:
    return frozenset(map(column_key, ("", *_PROBLEM, *kernel.knob_names, *_RESULT, _IDENTITY)))


def vendor_times(m: Measurement) -> list[Measurement]:
    """Beside a bank row, `vendor_us` is the time without one: one measurement, though rows repeat it."""
    cells = [cell for name, cell in m.extra.items() if column_key(name) == column_key(_VENDOR)]
    if not cells or not m.kernel.bank_operator:
        return []
    time_us = parse_positive(_VENDOR, cells[0])
    stock = replace(m, tiling=None, time_us=time_us, status=Status.OK, samples_us=(), detail="", extra={})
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

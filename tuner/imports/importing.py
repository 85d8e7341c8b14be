"""Stores several files in one transaction, then settles the answers that they bear on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from db import Database, Measurement, bank_rows, measurements
from db.bank_rows import BankRow
from search_spaces import L2, InputError, Soc, Target
from tuner.banks.files import named_soc, read_bank
from tuner.imports import mstuner
from tuner.measurement_csv import HEADER, read_measurements
from tuner.search.settle import settle
from tuner.sheets import open_sheet

Kind = Literal["measurements", "mstuner", "bank"]
_POLICIES: tuple[L2, ...] = ("cold", "warm")


@dataclass(frozen=True)
class Imported:
    path: Path
    kind: Kind
    rows: int
    """Measurements, or bank rows."""
    added: int
    """Those that the database did not have."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Content:
    kind: Kind
    results: list[Measurement] = field(default_factory=list)
    bank: tuple[Soc, list[BankRow]] | None = None
    notes: tuple[str, ...] = ()


def import_files(db: Database, paths: Sequence[Path], soc: Soc | None = None) -> list[Imported]:
    """If any file is broken, nothing is stored. `soc` serves the files that do not name their own."""
    contents = [_read(path, soc) for path in paths]
    reports = []
    with db.write() as connection:
        for path, content in zip(paths, contents, strict=True):
            if content.bank:
                rows, added = len(content.bank[1]), bank_rows.add(connection, *content.bank)
            else:
                rows, added = len(content.results), measurements.add(connection, content.results)
            reports.append(Imported(path, content.kind, rows, added, content.notes))
    # Known rows are settled too, so that importing again completes an import that was interrupted here.
    for target in dict.fromkeys(t for content in contents for m in content.results for t in _targets(m)):
        settle(db, target)
    return reports


def _targets(m: Measurement) -> list[Target]:
    return [Target(m.soc, m.kernel, m.problem, l2) for l2 in _POLICIES if m.l2 in (l2, None)]


def _read(path: Path, soc: Soc | None) -> _Content:
    if path.suffix.lower() in (".json", ".jsonl"):
        rows = [row for _, row in read_bank(path)]
        return _Content("bank", bank=(_required(named_soc(path) or soc, path), rows))
    sheet = open_sheet(
        path,
        lambda keys: keys >= HEADER or keys >= mstuner.HEADER,
        "soc, kernel, m, n and k, nor msTuner's; a CANN bank's name ends in .json",
    )
    if sheet.positions.keys() >= HEADER:
        results = read_measurements(path)
        return _Content("measurements", results, notes=_illegal(results))
    results, left_out = mstuner.read_mstuner(sheet, _required(soc, path))
    notes = tuple(f"left out {count} rows: {reason}" for reason, count in left_out.items())
    return _Content("mstuner", results, notes=notes + _illegal(results))


def _required(soc: Soc | None, path: Path) -> Soc:
    if soc is None:
        raise InputError(f"{path} does not say which chip it is from: give --soc")
    return soc


def _illegal(results: Sequence[Measurement]) -> tuple[str, ...]:
    broken = [m.kernel.violations(m.problem, m.soc, m.tiling) for m in results if m.tiling]
    rules = ", ".join(sorted({name for violations in broken for name in violations}))
    if not rules:
        return ()
    return (
        f"{sum(map(bool, broken))} tilings break rules ({rules}): they are stored, but are never answers",
    )

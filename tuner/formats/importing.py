"""Stores several files, and the answers that follow from them, in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection

from db import Database, Measurement, answers, bank_rows
from db.bank_rows import BankRow
from search_spaces import InputError, Soc, Target
from search_spaces.wording import problem_text
from tuner.answers import record
from tuner.answers.decide import PASSED_OVER
from tuner.formats import mstuner
from tuner.formats.bank_files import named_soc, read_bank
from tuner.formats.measurement_csv import HEADER, read_measurements
from tuner.formats.sheets import open_sheet

Kind = Literal["measurements", "mstuner", "bank"]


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
    """Store the files. If any is broken, nothing is stored. `soc` serves those that do not name their own."""
    contents = [_read(path, soc) for path in paths]
    counts = []
    with db.write() as connection:
        for content in contents:
            if content.bank:
                counts.append((len(content.bank[1]), bank_rows.add(connection, *content.bank)))
            else:
                counts.append((len(content.results), record(connection, content.results)))
        return [
            Imported(path, content.kind, *count, content.notes + _passed_over(connection, content.results))
            for path, content, count in zip(paths, contents, counts, strict=True)
        ]


def _passed_over(connection: Connection, results: Sequence[Measurement]) -> tuple[str, ...]:
    """Say where these timings did not become the answer, because the model's best is far ahead."""
    targets = dict.fromkeys(Target(m.soc, m.kernel, m.problem, m.l2 or "cold") for m in results if m.time_us)
    found = filter(None, (answers.get(connection, target) for target in targets))
    return tuple(
        f"{problem_text(a.target.problem)}: {a.note}" for a in found if a.note.startswith(PASSED_OVER)
    )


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

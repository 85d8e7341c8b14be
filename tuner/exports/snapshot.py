"""A SoC's answers and fallbacks in one JSON document, from which a client answers with no service."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from db import Answer, Database, answer_rows
from db.answer_rows import Row
from db.answers import problem_of
from search_spaces import KERNELS, Soc, Target
from search_spaces.problem import CHOICES
from tuner.exports.output import Report, write_atomically
from tuner.fallbacks import Fallbacks, fallbacks
from tuner.outdated import outdated, renewal
from tuner.predictions import Models
from tuner.stored import StoredAnswers, is_current

FORMAT = "tilewright-snapshot"
VERSION = 1
"""Raised only for a change that an older client would misread. New names need none."""


def export(db: Database, soc: Soc, path: Path) -> Report:
    """Predictions of an older model or fit are made again for the file. The database is only read."""
    models = Models.load(db)
    with db.read() as connection:
        stored = StoredAnswers(answer_rows.serving(connection, soc))
    for row in outdated(stored.rows(), models):
        if work := renewal(db, models, row):
            stored.add(_as_row(work()))
    rows = served(soc, stored.rows(), models.for_soc(soc).version)
    write_atomically(path, document(soc, rows, fallbacks(soc)))
    notes = () if rows else (f"{soc.key} has no answers, so the snapshot holds only fallbacks.",)
    return Report((path,), len(rows), notes)


def served(soc: Soc, rows: Sequence[Row], model_version: str) -> list[Row]:
    """What a lookup of each kernel would give from these rows, in key order."""
    if soc.key == soc.name:
        return sorted(row for row in rows if is_current(row, model_version))
    return sorted(map(_as_row, _under_core_limit(soc, rows, model_version)))


def _under_core_limit(soc: Soc, rows: Sequence[Row], model_version: str) -> Iterator[Answer]:
    stored = StoredAnswers(rows)
    for row in {(row.problem, row.kernel, row.l2): row for row in rows}.values():
        if answer := stored.answer(Target(soc, KERNELS[row.kernel], problem_of(row), row.l2), model_version):
            yield answer


def _as_row(answer: Answer) -> Row:
    t = answer.target
    key = t.soc.key, t.problem.key, t.kernel.name, t.l2, t.problem.active_groups
    tiling = json.dumps(answer.tiling) if answer.tiling else None
    return Row(*key, tiling, answer.source, answer.stale, answer.time_us, answer.stock_us, answer.model)


def document(soc: Soc, rows: Sequence[Row], by_kernel: Fallbacks) -> str:
    """Equal contents give equal text."""
    # Many entries share few tilings and fallbacks, so each is written once and named by its place.
    tilings: dict[str, int] = {}
    shared: dict[str, int] = {}

    def place(table: dict[str, int], text: str) -> int:
        return table.setdefault(text, len(table))

    kernels: dict[str, dict[str, Any]] = {
        name: {
            "types": KERNELS[name].types,
            "kinds": kinds and {kind: place(shared, json.dumps(vars(f))) for kind, f in kinds.items()},
            "answers": {"cold": {}, "warm": {}},
        }
        for name, kinds in by_kernel.items()
    }
    for row in rows:
        tier = "stale" if row.stale else row.source
        entry = place(tilings, row.tiling or "null"), tier, row.time_us, row.stock_us
        kernels[row.kernel]["answers"][row.l2][row.problem] = entry
    content = {
        "format": FORMAT,
        "version": VERSION,
        "soc": soc.name,
        "cores": soc.cube_cores,
        "chip_cores": soc.chip_cores,
        "spellings": CHOICES,
        "tilings": [json.loads(text) for text in tilings],
        "fallbacks": [json.loads(text) for text in shared],
        "kernels": kernels,
    }
    return json.dumps(content, separators=(",", ":"))

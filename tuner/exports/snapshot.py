"""A SoC's answers and fallbacks in one JSON document, from which a client answers with no service."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from db import Answer, Database
from db.answer_rows import AnswerRow
from db.answers import NO_TIME
from search_spaces import KERNELS, Soc, Target
from search_spaces.problem import CHOICES
from tuner.answers import Resolver
from tuner.answers.fallbacks import Fallbacks, fallbacks
from tuner.exports.output import Report, workload_problems, write_atomically

FORMAT = "tilewright-snapshot"
VERSION = 1
"""Raised only for a change that an older client would misread. New names need none."""


def export(db: Database, soc: Soc, path: Path, *, workload: str | None = None) -> Report:
    """Write the file. Outdated predictions are made again for it, and the database is only read."""
    resolver = Resolver.load(db, soc)
    own = resolver.stored_targets(soc, problems=workload_problems(db, soc, workload))
    rows = served(resolver, own, predict=True)
    write_atomically(path, document(soc, rows, fallbacks(soc, resolver.failed)))
    notes = () if rows else (f"{soc.key} has no answers, so the snapshot holds only fallbacks.",)
    return Report((path,), len(rows), notes)


def served(resolver: Resolver, targets: Sequence[Target], *, predict: bool = False) -> list[AnswerRow]:
    """Give what a lookup of each target would. The model runs only with `predict`, for the SoC's own rows."""
    found: list[Answer] = []
    for target in targets:
        if answer := resolver.stored_answer(target):
            found.append(answer)
        elif predict and any(row.soc == target.soc.key for row in resolver.stored.candidates(target)):
            found += resolver.each([target])
    return [AnswerRow.of(answer) for answer in found if answer.time_us != NO_TIME]


def document(soc: Soc, rows: Sequence[AnswerRow], by_kernel: Fallbacks) -> str:
    """Give the JSON. Equal contents give equal text."""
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

"""Stores evidence together with the answers that follow from it, in one transaction."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, select

from db import (
    Answer,
    Database,
    DatabaseError,
    Measurement,
    answers,
    changes,
    failed_tilings,
    measurements,
    toolchains,
    winners,
)
from db.engines import missing_file
from search_spaces import KERNELS, L2, SOCS, InputError, Kernel, Problem, Soc, Target
from search_spaces.toolchain import CurrentToolchain
from tuner.answers.decide import PASSED_OVER, decide
from tuner.answers.evidence import Results, legal_rows
from tuner.answers.prediction import storable_prediction
from tuner.answers.stored import is_current, may_serve
from tuner.answers.user_kernels import load_kernels
from tuner.cost_model import CostModel
from tuner.cost_model.calibrated import Models

DECISION_FORM = 1
"""Raised when `decide` would choose otherwise from the same evidence: all is then decided again."""
_POLICIES: tuple[L2, ...] = ("cold", "warm")


def open_database(location: str | Path) -> Database:
    """Open a database, register its users' kernels, and decide again what was decided under other rules.

    A read-only one is left as it is.
    """
    db = Database(location)
    with suppress(DatabaseError):
        catch_up(db)
    return db


def read_database(location: str | Path) -> Database:
    """Open a database only to read it. A missing SQLite file reads as empty, and is not created."""
    missing = missing_file(str(location))
    if missing and missing.parent.is_dir():
        location = Path(_scratch_folder().name, "empty.db")
    return open_database(location)


@cache
def _scratch_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="tilewright-")


def catch_up(db: Database) -> None:
    """Run `decide_outdated` in a transaction of its own, if there is anything to do."""
    with db.read() as connection:
        needed = _outdated_kernels(connection)
    if needed:
        with db.write() as connection:
            decide_outdated(connection)


def record(connection: Connection, batch: Sequence[Measurement]) -> int:
    """Store measurements, decide every answer that they bear on, and say how many were new."""
    changes.lock(connection)
    added = measurements.add(connection, batch)
    done = decide_outdated(connection)
    targets = (Target(SOCS[m.soc.name], KERNELS[m.kernel.name], m.problem) for m in batch)
    update_answers(connection, (t for t in dict.fromkeys(targets) if (t.soc, t.kernel) not in done))
    return added


def store_predictions(connection: Connection, predictions: Sequence[Answer]) -> None:
    """Store predictions that were made outside the transaction. Measurements and failures overrule them."""
    changes.lock(connection)
    measured = measured_among(connection, [prediction.target for prediction in predictions])
    unopposed = [prediction for prediction in predictions if prediction.target not in measured]
    stored = _stored_answers(connection, [prediction.target for prediction in unopposed])
    changed = [new for new in unopposed if not _same(new, stored.get(new.target))]
    answers.save(connection, changed, over_measured=True)
    for prediction in predictions:
        if (target := prediction.target) in measured:
            model = Models.read(connection).for_soc(target.soc)
            _update(connection, target, Results.read(connection, target), model, prediction)


def measured_among(connection: Connection, targets: Sequence[Target]) -> set[Target]:
    """Give, in one query, the targets whose problem and kernel have any result on their chip."""
    table = measurements.measurements
    query = select(*table.c["soc", "kernel", "problem"]).distinct()
    query = query.where(
        table.c.soc.in_({t.soc.name for t in targets}), table.c.problem.in_({t.problem.key for t in targets})
    )
    found = set(map(tuple, connection.execute(query)))
    return {t for t in targets if (t.soc.name, t.kernel.name, t.problem.key) in found}


def _stored_answers(connection: Connection, targets: Sequence[Target]) -> dict[Target, Answer]:
    table = answers.answers
    query = select(table).where(
        table.c.soc.in_({t.soc.key for t in targets}),
        table.c.problem.in_({t.problem.key for t in targets}),
        table.c.kernel.in_({t.kernel.name for t in targets}),
    )
    return {answer.target: answer for answer in map(answers.from_row, connection.execute(query))}


def update_answers(connection: Connection, targets: Iterable[Target]) -> None:
    """Decide each target's problem and kernel again, under every L2 policy and core limit."""
    changes.lock(connection)
    models = Models.read(connection)
    current: dict[tuple[str, Kernel], CurrentToolchain] = {}
    for target in targets:
        key = target.soc.name, target.kernel
        if key not in current:
            current[key] = toolchains.current(connection, target.soc, target.kernel)
        _update(
            connection, target, Results.read(connection, target, current[key]), models.for_soc(target.soc)
        )


def decide_outdated(connection: Connection) -> set[tuple[Soc, Kernel]]:
    """Decide all problems of each chip and kernel whose rules or toolchain changed, and name those."""
    changes.lock(connection)
    outdated = _outdated_kernels(connection)
    for (soc, kernel), basis in outdated.items():
        targets = []
        for key in measurements.measured_problems(connection, soc, kernel):
            with suppress(InputError):  # A later release can store types that are unknown here.
                targets.append(Target(soc, kernel, Problem.from_key(key)))
        update_answers(connection, targets)
        toolchains.save_basis(connection, soc, kernel, basis)
    return set(outdated)


def _outdated_kernels(connection: Connection) -> dict[tuple[Soc, Kernel], str]:
    """Give today's basis for each chip and kernel whose answers were decided on another."""
    load_kernels(connection)  # A process that runs for long must not decide by a kernel's former rules.
    found = {}
    for (soc_name, kernel_name), stored in toolchains.bases(connection).items():
        if soc_name in SOCS and kernel_name in KERNELS:
            soc, kernel = SOCS[soc_name], KERNELS[kernel_name]
            current = toolchains.current(connection, soc, kernel)
            facts = DECISION_FORM, kernel.legality_digest(), current.versions, sorted(current.pinned)
            if (basis := json.dumps(facts, sort_keys=True)) != stored:
                found[soc, kernel] = basis
    return found


def _update(
    connection: Connection,
    target: Target,
    results: Results,
    model: CostModel,
    prediction: Answer | None = None,
) -> None:
    failed = sorted(results.failed, key=lambda key: key or ())
    failed_tilings.save(connection, target, [None if key is None else dict(key) for key in failed])
    stored = {answer.target: answer for answer in winners.siblings(connection, target)}
    offered = stored | ({prediction.target: prediction} if prediction else {})
    limits = dict.fromkeys(row.soc for row in results.rows)
    changed = []
    for each in dict.fromkeys(
        [*offered, *(replace(target, soc=soc, l2=l2) for soc in limits for l2 in _POLICIES)]
    ):
        new = decide(each, results, model)
        if new is None and each in offered:
            new = _unmeasured(offered[each], results, model, is_fresh=offered[each] is prediction)
        elif new is None and any(
            row.time_us and row.l2 in (each.l2, None) for row in legal_rows(each, results.rows)
        ):
            # In another order of arrival this timing would have been the answer until its tiling failed.
            new = storable_prediction(model, each, results.failed)
        if new is None and each in stored:
            answers.delete(connection, each)
        elif new is not None and not _same(new, stored.get(each)):
            changed.append(new)
    answers.save(connection, changed, over_measured=True)


def _unmeasured(former: Answer, results: Results, model: CostModel, *, is_fresh: bool) -> Answer | None:
    """Give what to store for a target that no measurement serves: its prediction, made again if need be."""
    # A stored note may speak of a measurement that no longer counts.
    is_plain = former.source == "model" and (is_fresh or PASSED_OVER not in former.note)
    if (
        is_plain
        and is_current(former, model.version)
        and may_serve(former.target, former.tiling, results.failed)
    ):
        return former
    return storable_prediction(model, former.target, results.failed)


def _same(new: Answer, stored: Answer | None) -> bool:
    """Equality of problems leaves out their load, which is stored too."""
    return new == stored and new.target.problem.active_groups == stored.target.problem.active_groups

"""Measurements as Optuna studies in a SQLite file, which optuna-dashboard opens."""

import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from db import Database, Measurement, measurements
from search_spaces import InputError, Soc, kernels_named
from search_spaces.toolchain import relevant_parts
from search_spaces.wording import counted, problem_text
from tuner.exports.output import Report, workload_problems

_MARK = 0x54494C45
"""SQLite's `application_id` in a file that this wrote. No other file is replaced."""


def export(
    db: Database, soc: Soc, path: Path, *, kernel: str | None = None, workload: str | None = None
) -> Report:
    """Write a study for each set of times that compare, with a trial for each measurement."""
    if path.exists() and not _is_earlier_export(path):
        raise InputError(f"{path} is not an earlier export of studies, and was left as it is")
    kernels, problems = kernel and kernels_named(kernel), workload_problems(db, soc, workload)
    studies, vendors = defaultdict(list), 0
    with db.read() as connection:
        for row in measurements.of_soc(connection, soc):
            if (not kernels or row.kernel in kernels) and (problems is None or row.problem.key in problems):
                if row.tiling is None:
                    vendors += 1
                else:
                    studies[_study_name(row)].append(row)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".") as folder:
        draft = Path(folder, "studies.db")
        _write(draft, studies)
        draft.replace(path.resolve())
    notes = [f"{len(studies):,} studies. Open them with: optuna-dashboard sqlite:///{quote(str(path))}"]
    if vendors:
        notes.append(f"Left out: {counted(vendors, 'result')} of CANN's own tiling, which has no knobs.")
    return Report((path,), sum(map(len, studies.values())), tuple(notes))


def _is_earlier_export(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(72)[68:] == _MARK.to_bytes(4)


def _study_name(row: Measurement) -> str:
    """Name the conditions within which times compare."""
    load = row.problem.active_groups and f"{row.problem.active_groups} active groups"
    versions = (" ".join(part).strip() for part in relevant_parts(row.kernel, row.toolchain))
    parts = row.kernel.name, problem_text(row.problem), load, row.soc.key, row.l2, *versions, row.method
    return ", ".join(str(part) for part in parts if part)


def _write(path: Path, studies: dict[str, list[Measurement]]) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path)
        # Optuna commits each trial, and a draft needs none of them on the disk.
        connection.executescript(f"PRAGMA synchronous = OFF; PRAGMA application_id = {_MARK}")
        return connection

    storage = optuna.storages.RDBStorage(f"sqlite:///{quote(str(path))}", engine_kwargs={"creator": connect})
    try:
        for name, rows in studies.items():
            study = optuna.create_study(storage=storage, study_name=name, direction="minimize")
            study.set_user_attr("objective", "measured time in microseconds")
            study.add_trials(_trials(rows))
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _trials(rows: Sequence[Measurement]) -> list[FrozenTrial]:
    tilings = [row.kernel.completed(row.problem, row.soc, row.tiling or {}) for row in rows]
    values = defaultdict(list)
    for tiling in tilings:
        for name, value in tiling.items():
            values[name].append(value)
    space: dict[str, BaseDistribution] = {name: IntDistribution(min(v), max(v)) for name, v in values.items()}
    trials = []
    for row, tiling in zip(rows, tilings, strict=True):
        facts = {"status": row.status.value, "detail": row.detail, "origin": row.origin, "host": row.host}
        trial = create_trial(
            state=TrialState.FAIL if row.time_us is None else TrialState.COMPLETE,
            value=row.time_us,
            params=tiling,
            distributions={name: space[name] for name in tiling},
            user_attrs={name: text for name, text in facts.items() if text},
        )
        trial.datetime_start = trial.datetime_complete = datetime.fromtimestamp(row.created_at)
        trials.append(trial)
    return trials

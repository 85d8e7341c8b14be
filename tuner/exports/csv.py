"""A SoC's measurements as a measurement CSV."""

from pathlib import Path

from db import Database, measurements
from search_spaces import Soc
from tuner.exports.output import Report, workload_problems, write_atomically
from tuner.formats.measurement_csv import measurements_text


def export(db: Database, soc: Soc, path: Path, *, workload: str | None = None) -> Report:
    """Write failures too, and never a prediction. Importing the file back changes nothing."""
    wanted = workload_problems(db, soc, workload)
    with db.read() as connection:
        stored = measurements.of_soc(connection, soc)
        text, rows = measurements_text(m for m in stored if wanted is None or m.problem.key in wanted)
    write_atomically(path, text)
    notes = () if rows else (f"{soc.name} has no measurements, and predictions are not exported.",)
    return Report((path,), rows, notes)

"""A SoC's measurements as a measurement CSV."""

from pathlib import Path

from db import Database, measurements
from search_spaces import Soc
from tuner.exports.output import Report, write_atomically
from tuner.measurement_csv import measurements_text


def export(db: Database, soc: Soc, path: Path) -> Report:
    """Failures too, and never a prediction. Importing the file into the same database changes nothing."""
    with db.read() as connection:
        text, rows = measurements_text(measurements.of_soc(connection, soc))
    write_atomically(path, text)
    notes = () if rows else (f"{soc.name} has no measurements, and predictions are not exported.",)
    return Report((path,), rows, notes)

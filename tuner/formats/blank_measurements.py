"""A measurement CSV that has tilings and no times yet."""

from collections.abc import Sequence

from db import Answer, Measurement
from tuner.formats.measurement_csv import fingerprinted, measurements_text


def blank_measurements_text(found: Sequence[Answer]) -> str:
    """Write a row for each tiling with an empty `time_us`, which is all that an import still needs."""
    rows = [
        Measurement(a.target.soc, a.target.kernel, a.target.problem, a.tiling, a.target.l2, time_us=None)
        for a in found
    ]
    # Plain line ends let a shell script append each time to its line.
    return measurements_text(fingerprinted(rows))[0].replace("\r\n", "\n")

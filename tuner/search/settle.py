"""Turns the measurements of a target into its answer."""

from db import Answer, Database, answers, measurements
from search_spaces import Target


def settle(db: Database, target: Target) -> Answer | None:
    """Store and give the measured answer, or None where no measurement can serve."""
    with db.write() as connection:
        rows = [m for m in measurements.of_target(connection, target) if m.time_us]
        if not rows:
            return None
        best = min(rows, key=lambda m: m.time_us or 0)
        answer = Answer(target, best.tiling, "measured", best.time_us or 0, None)
        answers.save(connection, [answer])
    return answer

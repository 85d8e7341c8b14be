"""Brings the measurements, and all that rests on them, in line with what users have asked to forget."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import sqlalchemy as sa

from db import changes, imports, toolchains, withdrawals, withdrawn_fits
from db.measurements import measurements
from search_spaces import KERNELS, SOCS, InputError, Problem, Target
from tuner.answers.recording import decide_outdated, update_answers


@dataclass(frozen=True)
class Followed:
    """How many measurements left and came back, and the chips whose calibrations did."""

    withdrawn: int = 0
    restored: int = 0
    fits_withdrawn: list[str] = field(default_factory=list)
    fits_restored: list[str] = field(default_factory=list)


def follow_withdrawals(connection: sa.Connection) -> Followed:
    """Withdraw and restore measurements as the records say, and decide their answers again."""
    changes.lock(connection)
    is_out = measurements.c.withdrawn
    must_be_out = imports.is_forgotten() | withdrawals.by_host_or_toolchain()
    leaving, returning = ~is_out & must_be_out, is_out & ~must_be_out
    subjects = sa.select(*measurements.c["soc", "kernel", "problem"]).distinct()
    touched = connection.execute(subjects.where(leaving | returning)).all()
    if not touched:
        return Followed()
    fits_withdrawn = withdrawn_fits.set_aside(connection, leaving)
    withdrawn = connection.execute(sa.update(measurements).where(leaving).values(withdrawn=True)).rowcount
    restored = connection.execute(sa.update(measurements).where(returning).values(withdrawn=False)).rowcount
    fits_restored = withdrawn_fits.bring_back(connection)
    list_toolchains(connection)
    decide_again(connection, touched)
    return Followed(withdrawn, restored, sorted(fits_withdrawn), sorted(fits_restored))


def list_toolchains(connection: sa.Connection) -> None:
    """Write the toolchains anew, so that one with only withdrawn measurements is current no longer."""
    # A kernel keeps a row, as of an unknown toolchain, since the table also says which have evidence.
    text = sa.case((measurements.c.withdrawn, ""), else_=measurements.c.toolchain).label("toolchain")
    seen = connection.execute(sa.select(*measurements.c["soc", "kernel"], text).distinct())
    toolchains.replace(connection, [(row.soc, row.kernel, row.toolchain) for row in seen])


def decide_again(connection: sa.Connection, subjects: Iterable[tuple[str, str, str]]) -> None:
    """Decide the answers of each chip's name, kernel's name and problem key."""
    done = decide_outdated(connection)
    targets = []
    for soc, kernel, problem in subjects:
        if soc not in SOCS or kernel not in KERNELS:
            toolchains.drop_basis(connection, soc, kernel)  # The next process that knows it decides.
        elif (SOCS[soc], KERNELS[kernel]) not in done:
            with suppress(InputError):  # A later release can store types that are unknown here.
                targets.append(Target(SOCS[soc], KERNELS[kernel], Problem.from_key(problem)))
    update_answers(connection, targets)

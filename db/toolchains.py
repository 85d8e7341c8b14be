"""The toolchains seen on each chip, the user's pins, and what each kernel's answers were decided under."""

from collections.abc import Iterable

import sqlalchemy as sa

from db.schema import metadata, upsert
from search_spaces import Kernel, Soc
from search_spaces.toolchain import CurrentToolchain

toolchains = sa.Table(
    "toolchains",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("soc", "kernel", "toolchain")),
)
toolchain_pins = sa.Table(
    "toolchain_pins",
    metadata,
    sa.Column("soc", sa.Text, primary_key=True),
    sa.Column("toolchain", sa.Text, nullable=False),
)
decision_bases = sa.Table(
    "decision_bases",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("soc", "kernel")),
    sa.Column("basis", sa.Text, nullable=False),
)


def add(connection: sa.Connection, seen: Iterable[tuple[str, str, str]]) -> None:
    """Note each chip's name, kernel and toolchain that has a measurement. An unknown toolchain counts."""
    rows = [{"soc": soc, "kernel": kernel, "toolchain": text} for soc, kernel, text in sorted(set(seen))]
    if rows:
        connection.execute(upsert(connection, toolchains).on_conflict_do_nothing(), rows)


def replace(connection: sa.Connection, seen: Iterable[tuple[str, str, str]]) -> None:
    """Note these, as `add` does, in place of all others."""
    connection.execute(sa.delete(toolchains))
    add(connection, seen)


def seen(connection: sa.Connection, soc: Soc) -> list[str]:
    query = sa.select(toolchains.c.toolchain).distinct().filter_by(soc=soc.name)
    return sorted(filter(None, connection.scalars(query)))


def pinned(connection: sa.Connection, soc: Soc) -> str:
    return connection.scalar(sa.select(toolchain_pins.c.toolchain).filter_by(soc=soc.name)) or ""


def pin(connection: sa.Connection, soc: Soc, toolchain: str) -> None:
    """Set the chip's pin. An empty one goes back to the highest version seen."""
    insert = upsert(connection, toolchain_pins).values(soc=soc.name, toolchain=toolchain)
    connection.execute(insert.on_conflict_do_update(index_elements=["soc"], set_={"toolchain": toolchain}))


def current(connection: sa.Connection, soc: Soc, kernel: Kernel) -> CurrentToolchain:
    return CurrentToolchain.of(kernel, seen(connection, soc), pinned(connection, soc))


def bases(connection: sa.Connection) -> dict[tuple[str, str], str | None]:
    """Give the basis of each chip's name and kernel that has measurements, or None if it has none yet."""
    found = connection.execute(sa.select(*toolchains.c["soc", "kernel"]).distinct()).all()
    stored = {(row.soc, row.kernel): row.basis for row in connection.execute(sa.select(decision_bases))}
    return {(soc, kernel): stored.get((soc, kernel)) for soc, kernel in sorted(found)}


def drop_basis(connection: sa.Connection, soc: str, kernel: str) -> None:
    """Mark the kernel's answers on the chip as due to be decided again."""
    connection.execute(sa.delete(decision_bases).filter_by(soc=soc, kernel=kernel))


def save_basis(connection: sa.Connection, soc: Soc, kernel: Kernel, basis: str) -> None:
    insert = upsert(connection, decision_bases).values(soc=soc.name, kernel=kernel.name, basis=basis)
    connection.execute(insert.on_conflict_do_update(index_elements=["soc", "kernel"], set_={"basis": basis}))

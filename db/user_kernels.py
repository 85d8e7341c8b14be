"""Users' kernels: all that their files say but `[measure]`, so no row holds a command."""

from typing import NamedTuple

import sqlalchemy as sa

from db.schema import metadata, upsert

user_kernels = sa.Table(
    "user_kernels",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("definition", "sources")),
)


class KernelRow(NamedTuple):
    """`definition` is the file's keys as JSON, and `sources` the digest of its sources and commands."""

    name: str
    definition: str
    sources: str


def read(connection: sa.Connection) -> dict[str, KernelRow]:
    query = sa.select(user_kernels).order_by(user_kernels.c.name)
    return {row.name: KernelRow(*row) for row in connection.execute(query)}


def save(connection: sa.Connection, row: KernelRow) -> None:
    insert = upsert(connection, user_kernels).values(row._asdict())
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=row._asdict()))

"""A record of each imported file, and of the measurements that it holds."""

import hashlib
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from db.measurements import measurements
from db.schema import metadata
from db.withdrawals import by_host_or_toolchain, forgotten_imports
from search_spaces import FieldError

imports = sa.Table(
    "imports",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    # The id is for people, and can change in a merge. The key follows from the content.
    sa.Column("key", sa.Text, nullable=False, unique=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("path", "kind")),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("rows", "added")),
    sa.Column("created_at", sa.Double, nullable=False),
)
import_rows = sa.Table(
    "import_rows",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("fingerprint", "import_key")),
)
_PER_QUERY = 5000


@dataclass(frozen=True)
class Import:
    id: int
    key: str
    path: str
    """Empty for one from before imports were recorded."""
    kind: str
    rows: int
    added: int
    created_at: float
    forgotten: bool


@dataclass(frozen=True)
class Known:
    """What the database already has of a file's measurements, by fingerprint."""

    from_devices: set[str]
    """No import brought these, so forgetting one leaves them."""
    forgotten: set[str]
    """Every import that holds these was forgotten, and nothing else keeps them out."""
    withdrawn: set[str]
    """These were forgotten with their host or their toolchain."""


def is_imported() -> sa.ColumnElement[bool]:
    """Select the measurements that some import holds."""
    return sa.exists().where(import_rows.c.fingerprint == measurements.c.fingerprint)


def is_held(fingerprint: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Select the rows that an import in use holds."""
    return sa.exists().where(
        import_rows.c.fingerprint == fingerprint, import_rows.c.import_key.not_in(forgotten_imports())
    )


def is_forgotten() -> sa.ColumnElement[bool]:
    """Select the measurements that only forgotten imports hold."""
    return is_imported() & ~is_held(measurements.c.fingerprint)


def known(connection: sa.Connection, fingerprints: Sequence[str]) -> Known:
    found = Known(set(), set(), set())
    barred = by_host_or_toolchain()
    query = sa.select(measurements.c.fingerprint, ~is_imported(), is_forgotten() & ~barred, barred)
    for part in _parts(fingerprints):
        for fingerprint, *flags in connection.execute(query.where(measurements.c.fingerprint.in_(part))):
            for group, flag in zip(vars(found).values(), flags, strict=True):
                if flag:
                    group.add(fingerprint)
    return found


def _parts(fingerprints: Sequence[str]) -> Iterator[Sequence[str]]:
    return (fingerprints[start : start + _PER_QUERY] for start in range(0, len(fingerprints), _PER_QUERY))


def new_key(connection: sa.Connection, contents: Collection[str]) -> str:
    """Name an import by its rows, so that two databases which imported one file agree when they merge."""
    digest = _digest(contents)
    earlier = sa.select(sa.func.count()).where(imports.c.key.startswith(digest))
    return f"{digest}-{connection.execute(earlier).scalar_one() + 1}"


def is_repeated(connection: sa.Connection, contents: Collection[str]) -> bool:
    """Say whether an import with just these rows is in use."""
    same = imports.c.key.startswith(_digest(contents)) & imports.c.key.not_in(forgotten_imports())
    return connection.execute(sa.select(sa.exists().where(same))).scalar_one()


def _digest(contents: Collection[str]) -> str:
    return hashlib.sha256(" ".join(sorted(contents)).encode()).hexdigest()[:24]


def add(connection: sa.Connection, key: str, path: str, kind: str, rows: int, added: int) -> int:
    """Record an import and give its id. The caller holds `changes.lock`."""
    number: int = (connection.scalar(sa.select(sa.func.max(imports.c.id))) or 0) + 1
    facts = {"key": key, "path": path, "kind": kind, "rows": rows, "added": added}
    connection.execute(sa.insert(imports).values(id=number, created_at=time.time(), **facts))
    return number


def link(connection: sa.Connection, key: str, fingerprints: Collection[str]) -> None:
    """Note that the import holds these measurements or bank rows."""
    if fingerprints:
        rows = [{"fingerprint": fingerprint, "import_key": key} for fingerprint in fingerprints]
        connection.execute(sa.insert(import_rows), rows)


def listed(connection: sa.Connection) -> list[Import]:
    """Give all imports, oldest first."""
    query = sa.select(imports, imports.c.key.in_(forgotten_imports())).order_by(imports.c.id)
    return [Import(*row) for row in connection.execute(query)]


def find(connection: sa.Connection, number: int) -> Import:
    for each in listed(connection):
        if each.id == number:
            return each
    raise FieldError("import", f"there is no import {number}: see `tilewright db imports`")


def sharing_rows(connection: sa.Connection, key: str) -> dict[int, int]:
    """Count the import's rows that each other import holds too, by id, but for forgotten ones."""
    other = import_rows.alias()
    query = (
        sa.select(imports.c.id, sa.func.count())
        .join_from(import_rows, other, other.c.fingerprint == import_rows.c.fingerprint)
        .join(imports, imports.c.key == other.c.import_key)
        .where(import_rows.c.import_key == key, imports.c.key != key)
        .where(imports.c.key.not_in(forgotten_imports()))
    )
    return dict(connection.execute(query.group_by(imports.c.id)).all())

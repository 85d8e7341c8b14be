"""Keeps the users' kernels of this process the same as those in the database."""

import json
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from db import Database, changes, user_kernels
from db.engines import database_url
from db.user_kernels import KernelRow
from search_spaces import KERNELS, FieldError, InputError, register
from search_spaces.kernels.user import (
    Definition,
    KernelFile,
    UserKernel,
    is_kernel_file,
    kernel_of,
    read_kernel_file,
)
from search_spaces.registry import BUILT_IN_FAMILIES


def use_kernel(value: str | Path, db: str | Path | None) -> str:
    """Turn a `--kernel` value into a registered name or family.

    A file is read and stored in that database. A name that is not built in is looked for there.
    """
    if is_kernel_file(value):
        return use_kernel_file(value, db).kernel.name
    name = str(value)
    if db is not None and name.strip().lower().partition(".")[0] not in BUILT_IN_FAMILIES:
        load_stored_kernels(db)
    return name


def load_stored_kernels(db: str | Path) -> None:
    """Register the kernels of a database, and create none that does not exist."""
    url = database_url(str(db))
    if url.get_backend_name() != "sqlite" or Path(str(url.database)).exists():
        with Database(db) as database, database.read() as connection:
            load_kernels(connection)


def use_kernel_file(path: str | Path, db: str | Path | None) -> KernelFile:
    """Register a file's kernel, and store it in place of its namesake."""
    file = read_kernel_file(path)
    try:
        register(file.kernel)
    except FieldError as error:
        raise InputError(f"{path}: {error}") from None
    if db is not None:
        with Database(db) as database:
            store_kernel(database, file.kernel)
    return file


def store_kernel(db: Database, kernel: UserKernel) -> None:
    """Store a kernel, if it is new or has changed. `open_database` then decides its answers again."""
    with db.read() as connection:
        stored = user_kernels.read(connection).get(kernel.name)
    row = _row(kernel)
    if stored and not row.sources:
        # A copy of the file without `[measure]` says nothing about which sources are current.
        row = row._replace(sources=stored.sources)
    if row != stored:
        with db.write() as connection:
            changes.lock(connection)
            user_kernels.save(connection, row)


def load_kernels(connection: Connection) -> None:
    """Register each stored kernel that this process lacks, or holds in another form."""
    for row in user_kernels.read(connection).values():
        known = KERNELS.get(row.name)
        if not isinstance(known, UserKernel) or _row(known) != row:
            with suppress(ValueError):  # A later release can store keys that are unknown here.
                register(kernel_of(Definition.parse(json.loads(row.definition)), row.sources))


def _row(kernel: UserKernel) -> KernelRow:
    return KernelRow(kernel.name, json.dumps(kernel.definition.document), kernel.sources)

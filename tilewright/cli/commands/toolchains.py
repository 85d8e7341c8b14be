"""`tilewright toolchains`."""

from typing import Annotated

import typer

from db import changes
from db import toolchains as stored
from search_spaces import KERNELS, FieldError, get_soc
from search_spaces.toolchain import parse_toolchain
from search_spaces.values import shown
from tilewright.cli.options import DEFAULT_DB, Db, Json, SocName
from tilewright.cli.output import emit, note, print_table
from tuner.answers import open_database, read_database
from tuner.answers.recording import decide_outdated


def register(app: typer.Typer) -> None:
    app.command()(toolchains)


def toolchains(
    soc: SocName,
    pin: Annotated[
        str | None, typer.Option(help="Make these versions the current ones, such as 'CANN 8.3.RC1'.")
    ] = None,
    unpin: Annotated[bool, typer.Option("--unpin", help="Go back to the highest versions seen.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """List the toolchains that a chip was measured with, and pin the current one."""
    chip = get_soc(soc)
    if pin is not None and (unpin or not parse_toolchain(pin) or not pin.isprintable()):
        raise FieldError("pin", f"{shown(pin)} must be versions such as 'CANN 8.3.RC1', without --unpin")
    with open_database(db) if pin else read_database(db) as database:
        if pin or unpin:
            with database.write() as connection:
                changes.lock(connection)
                stored.pin(connection, chip, pin or "")
                decide_outdated(connection)
        with database.read() as connection:
            names = [kernel for name, kernel in stored.bases(connection) if name == chip.name]
            current = [stored.current(connection, chip, KERNELS[name]) for name in names if name in KERNELS]
            seen, pinned = stored.seen(connection, chip), stored.pinned(connection, chip)
    stale_for = {text: [each.kernel.name for each in current if each.is_stale(text)] for text in seen}
    if pinned:
        note(f"Pinned: {pinned}")
    if as_json:
        for text, kernels in stale_for.items():
            emit({"soc": chip.name, "toolchain": text, "stale_for": kernels})
    elif seen:
        print_table(["Toolchain", "Stale for"], ([text, ", ".join(each)] for text, each in stale_for.items()))
    else:
        note(f"No measurement on {chip.name} names its toolchain.")

"""`tilewright socs`."""

from dataclasses import asdict

import typer

from search_spaces import SOCS
from tilewright.options import DEFAULT_DB, Db, Json
from tilewright.output import emit, print_table


def register(app: typer.Typer) -> None:
    app.command()(socs)


def socs(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the chips, with their sizes and rates."""
    if as_json:
        for soc in SOCS.values():
            emit({name: value for name, value in asdict(soc).items() if name != "chip_cores"})
        return
    print_table(
        ["SoC", "Architecture", ">Cube cores", ">MHz", ">L2 MiB", ">L1 KiB", ">L0C KiB", ">Memory GB/s"],
        (
            [
                s.name,
                s.arch_title,
                s.cube_cores,
                s.mhz,
                s.l2_bytes >> 20,
                s.l1_bytes >> 10,
                s.l0c_bytes >> 10,
                s.memory_gb_s,
            ]
            for s in SOCS.values()
        ),
    )

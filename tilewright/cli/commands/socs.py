"""`tilewright socs`."""

from dataclasses import asdict

import typer

from search_spaces import SOCS, Soc
from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit, note, print_records


def register(app: typer.Typer) -> None:
    app.command()(socs)


def socs(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the chips, with their sizes and rates."""
    npus = [soc for soc in SOCS.values() if soc.is_npu]
    if as_json:
        for soc in npus:
            emit({name: value for name, value in asdict(soc).items() if name != "chip_cores"})
    else:
        print_records([_row(soc) for soc in npus])
        note("`--soc cpu` is this machine's processor. It has no model, and takes only your own kernels.")


def _row(soc: Soc) -> dict[str, str]:
    figures = {
        "Cube cores": soc.cube_cores,
        "MHz": soc.mhz,
        "L2 MiB": soc.l2_bytes >> 20,
        "L1 KiB": soc.l1_bytes >> 10,
        "L0C KiB": soc.l0c_bytes >> 10,
        "Memory GB/s": soc.memory_gb_s,
    }
    names = {"SoC": soc.name, "Architecture": soc.arch_title}
    return names | {f">{title}": str(figure) for title, figure in figures.items()}

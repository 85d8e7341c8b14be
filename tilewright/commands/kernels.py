"""`tilewright kernels`."""

import typer

from search_spaces import KERNELS, SOCS, Kernel
from tilewright.options import DEFAULT_DB, Db, Json
from tilewright.output import emit

_ARCHITECTURES = {soc.arch: soc.arch_title for soc in SOCS.values()}
_RUNNER = "has not run on an NPU"


def register(app: typer.Typer) -> None:
    app.command()(kernels)


def kernels(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the kernels: what each takes, and what was checked."""
    for kernel in KERNELS.values():
        if as_json:
            emit(_record(kernel))
            continue
        print(f"{kernel.name}: {kernel.summary}")
        print(f"  chips   {', '.join(_ARCHITECTURES[arch] for arch in kernel.archs)}")
        print(f"  takes   {kernel.takes}")
        print(f"  rules   checked against: {kernel.evidence.rules}")
        print(f"  model   checked against: {kernel.evidence.model}")
        print(f"  runner  {_RUNNER}\n")


def _record(kernel: Kernel) -> dict[str, object]:
    return {
        "name": kernel.name,
        "family": kernel.family,
        "summary": kernel.summary,
        "architectures": [_ARCHITECTURES[arch] for arch in kernel.archs],
        "takes": kernel.takes,
        "knobs": kernel.knob_names,
        "rules": {rule.name: rule.text for rule in kernel.rules},
        "checked": {"rules": kernel.evidence.rules, "model": kernel.evidence.model, "runner": _RUNNER},
    }

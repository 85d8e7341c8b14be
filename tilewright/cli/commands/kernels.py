"""`tilewright kernels`."""

import typer

from search_spaces import KERNELS, SOCS, Kernel
from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit, say

_ARCHITECTURES = {soc.arch: soc.arch_title for soc in SOCS.values()}
_RUNNER = "has not run on an NPU"
_MARGIN = 10


def register(app: typer.Typer) -> None:
    app.command()(kernels)


def kernels(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the kernels: what each takes, and what was checked."""
    for kernel in KERNELS.values():
        if as_json:
            emit(_record(kernel))
        else:
            _describe(kernel)


def _describe(kernel: Kernel) -> None:
    facts = {
        "chips": ", ".join(_ARCHITECTURES[arch] for arch in kernel.archs),
        "takes": kernel.takes,
        "rules": f"checked against: {kernel.evidence.rules}",
        "model": f"checked against: {kernel.evidence.model}",
        "runner": _RUNNER,
    }
    say(f"{kernel.name}: {kernel.summary}", indent=_MARGIN)
    for label, text in facts.items():
        say(f"  {label}".ljust(_MARGIN) + text, indent=_MARGIN)
    print()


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

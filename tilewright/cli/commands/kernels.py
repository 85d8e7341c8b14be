"""`tilewright kernels`."""

from typing import Annotated

import typer

from search_spaces import KERNELS, SOCS, Kernel, kernels_named
from search_spaces.registry import BUILT_IN_FAMILIES
from tilewright.cli.options import DEFAULT_DB, Db, Json
from tilewright.cli.output import emit, say
from tuner.answers.user_kernels import load_stored_kernels, use_kernel

_ARCHITECTURES = {soc.arch: soc.arch_title for soc in SOCS.values()}
_MARGIN = 10


def register(app: typer.Typer) -> None:
    app.command()(kernels)


def kernels(
    only: Annotated[
        str | None,
        typer.Option("--kernel", help="Only this kernel or family. A FILE.toml is checked and stored."),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """List the kernels, yours too: what each takes, and what was checked."""
    load_stored_kernels(db)
    for kernel in kernels_named(use_kernel(only, db)) if only else KERNELS.values():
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
        "runner": _runner_text(kernel),
    }
    say(f"{kernel.name}: {kernel.summary}", indent=_MARGIN)
    for label, text in facts.items():
        say(f"  {label}".ljust(_MARGIN) + text, indent=_MARGIN)
    print()


def _runner_text(kernel: Kernel) -> str:
    if kernel.family in BUILT_IN_FAMILIES:
        return "has not run on an NPU"
    return "the commands in its file" if kernel.own_versions else "none: its file has no [measure]"


def _record(kernel: Kernel) -> dict[str, object]:
    return {
        "name": kernel.name,
        "family": kernel.family,
        "summary": kernel.summary,
        "architectures": [_ARCHITECTURES[arch] for arch in kernel.archs],
        "takes": kernel.takes,
        "knobs": kernel.knob_names,
        "rules": {rule.name: rule.text for rule in kernel.rules},
        "checked": {
            "rules": kernel.evidence.rules,
            "model": kernel.evidence.model,
            "runner": _runner_text(kernel),
        },
    }

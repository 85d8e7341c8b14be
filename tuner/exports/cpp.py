"""One self-contained C++ header with a kernel's tilings, for a custom operator's tiling function."""

import re
from collections import Counter
from pathlib import Path

from db import Database
from search_spaces import L2, FieldError, Kernel, Soc, get_kernel
from search_spaces.values import shown
from tuner.exports.output import Report, write_atomically
from tuner.headers.plan import FINE_FAMILIES, Plan, Track, make_plan
from tuner.headers.render import has_template, render

_MANY_VARIANTS = 32
_OTHER_WAYS = {
    "cann": "CANN's own operators read a bank: use `export cann-bank`",
    "pypto": "PyPTO is tiled from Python: use tilewright_client, or `lookup --native`",
}
_SUFFIX = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")


def refusal(kernel: Kernel) -> str | None:
    """Why there is no header for this kernel, or None."""
    if has_template(kernel):
        return None
    return f"{kernel.name} has no C++ header. {_OTHER_WAYS.get(kernel.family, 'Use `lookup --native`')}"


def export(
    db: Database,
    soc: Soc,
    path: Path,
    *,
    kernel: str = "catlass.basic",
    l2: L2 = "cold",
    max_variants: int | None = None,
    suffix: str = "",
    track: Track = iter,
) -> Report:
    """`kernel` is one kernel's name, not a family. `track` is given the slow part's steps, to show progress.

    The namespace is the kernel's name, then `suffix`: one program can hold the headers of several chips.
    """
    named = get_kernel(kernel)
    if reason := refusal(named):
        raise FieldError("kernel", reason)
    if soc.arch not in named.archs:
        raise FieldError("kernel", f"{named.name} does not run on {soc.arch_title}")
    if suffix and not _SUFFIX.fullmatch(suffix):
        raise FieldError("suffix", f"{shown(suffix)} is not lower-case letters and digits, joined by _")
    plan = make_plan(db, soc, named, l2, max_variants, track)
    write_atomically(path, render(plan, "_".join(filter(None, (*named.name.split("."), suffix)))))
    return Report((path,), len(plan.stored), tuple(_notes(plan)))


def _notes(plan: Plan) -> list[str]:
    if not plan.stored:
        return [
            f"{plan.soc.key} has no answers for {plan.kernel.name} with a {plan.l2} L2, "
            "so the header gives only fallbacks."
        ]
    measured = sum(answer.source == "measured" for answer in plan.stored)
    ranges = sum(map(len, plan.families.values()))
    notes = [
        f"Stored problems: {measured} measured, {len(plan.stored) - measured} predicted. "
        f"Their other Ms are covered by {ranges} predicted ranges."
    ]
    if len(plan.families) > FINE_FAMILIES:
        notes.append(
            f"Beyond the {FINE_FAMILIES} with the most time at stake, {len(plan.families) - FINE_FAMILIES} "
            "problems have coarse ranges, which can lose more than 2%."
        )
    tuned = {(answer.target.problem.dtype, answer.target.problem.bias) for answer in plan.stored}
    counts = Counter(v.element_type for v in plan.variants() if (v.dtype, v.bias) in tuned)
    if counts:
        listed = ", ".join(f"{count} for {name}" for name, count in counts.items())
        notes.append(f"Variants to compile: {listed}. Any other type that you dispatch on has one.")
    if plan.selection:
        notes.append(
            f"The limit on variants loses a predicted {plan.selection.loss:.1%} of the workload's time, "
            f"and {plan.selection.loss_elsewhere:.1%} on average at other Ms."
        )
    elif counts.total() > _MANY_VARIANTS:
        notes.append("That many take long to compile: --max-variants picks fewer, and says what that loses.")
    return notes

"""One self-contained C++ header with a kernel's tilings, for a custom operator's tiling function."""

import re
from collections import Counter
from pathlib import Path

from db import Database
from search_spaces import L2, FieldError, Kernel, Soc, get_kernel
from search_spaces.values import shown
from tuner.exports.cpp.contents import FINE_LAYERS, HeaderContents, Track, header_contents
from tuner.exports.cpp.render import render
from tuner.exports.output import Report, write_atomically

_MANY_VARIANTS = 32
_SUFFIX = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")


def refusal(kernel: Kernel) -> str | None:
    """Say why there is no header for this kernel, or give None."""
    return kernel.header_refusal and f"{kernel.name} has no C++ header. {kernel.header_refusal}"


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
    workload: str | None = None,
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
    contents = header_contents(db, soc, named, l2, max_variants, track, workload)
    write_atomically(path, render(contents, "_".join(filter(None, (*named.name.split("."), suffix)))))
    return Report((path,), len(contents.stored), tuple(_notes(contents)))


def _notes(contents: HeaderContents) -> list[str]:
    if not contents.stored:
        return [
            f"{contents.soc.key} has no answers for {contents.kernel.name} with a {contents.l2} L2, "
            f"so the header gives {'only fallbacks' if contents.fallbacks else 'nothing'}."
        ]
    measured = sum(answer.source == "measured" for answer in contents.stored)
    ranges = sum(map(len, contents.layers.values()))
    notes = [
        f"Stored problems: {measured} measured, {len(contents.stored) - measured} predicted. "
        f"Their other Ms are covered by {ranges} predicted ranges."
    ]
    if not contents.fallbacks:
        notes.append(
            f"The header cannot check {contents.kernel.name}'s rules, so it refuses any other problem."
        )
    if len(contents.layers) > FINE_LAYERS:
        notes.append(
            f"Beyond the {FINE_LAYERS} with the most time at stake, {len(contents.layers) - FINE_LAYERS} "
            "layers have coarse ranges, which can lose more."
        )
    tuned = {(answer.target.problem.dtype, answer.target.problem.bias) for answer in contents.stored}
    counts = Counter(v.element_type for v in contents.variants() if (v.dtype, v.bias) in tuned)
    if counts:
        listed = ", ".join(f"{count} for {name}" for name, count in counts.items())
        notes.append(f"Variants to compile: {listed}. Any other type that you dispatch on has one.")
    if contents.selection:
        notes.append(
            f"The limit on variants loses a predicted {contents.selection.loss:.1%} of the workload's time, "
            f"and {contents.selection.loss_elsewhere:.1%} on average at other Ms."
        )
    elif counts.total() > _MANY_VARIANTS:
        notes.append("That many take long to compile: --max-variants picks fewer, and says what that loses.")
    return notes

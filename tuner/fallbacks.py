"""Tilings that are legal whatever the shape, for a client that cannot run a kernel's rules.

A kind is a problem's key without its shape, with `batch` and `groups` written 2 for any number above 1.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from search_spaces import KERNELS, Kernel, Problem, Soc, Tiling
from search_spaces.problem import CHOICES, FIELDS

Fallbacks = dict[str, dict[str, Tiling | None] | None]
"""For each kernel, a tiling for every kind that it takes; or None where the vendor's own code tiles it."""

_SIDE = 4096
"""Large and aligned, so that a kernel's stock tiling is its plainest."""
_HUGE = 2**20 + 1
_PROBES = ((1, 1, 1), (_HUGE, 3, 17), (3, _HUGE, 1000), (1000, 17, _HUGE), (70_001, 70_001, 70_001))


def fallbacks(soc: Soc) -> Fallbacks:
    return {name: _of_kernel(kernel, soc) for name, kernel in KERNELS.items() if soc.arch in kernel.archs}


def _of_kernel(kernel: Kernel, soc: Soc) -> dict[str, Tiling | None] | None:
    found: dict[str, Tiling | None] = {}
    for problem in _kinds(kernel):
        if kernel.refusal(problem, soc):
            continue
        stock = kernel.stock(problem, soc)
        if stock is None:
            return None
        found[problem.key.partition(",")[2]] = stock if _always_legal(kernel, problem, soc, stock) else None
    return found


def _kinds(kernel: Kernel) -> Iterator[Problem]:
    options: dict[str, tuple[Any, ...]] = {"trans_a": (False, True), "trans_b": (False, True)}
    for name in FIELDS:
        if name in kernel.features and name in CHOICES:
            options[name] = tuple(dict.fromkeys(CHOICES[name].values()))
        elif name in kernel.features:
            options[name] = (1, 2) if name in ("batch", "groups") else (False, True)
    for dtype, outputs in kernel.types.items():
        for out_dtype, *values in product(outputs, *options.values()):
            fields = dict(zip(options, values, strict=True))
            yield Problem(_SIDE, _SIDE, _SIDE, dtype=dtype, out_dtype=out_dtype, **fields)


def _always_legal(kernel: Kernel, problem: Problem, soc: Soc, tiling: Tiling) -> bool:
    """Judged at the corners of the space of shapes. A property test holds it to the rest."""
    probes = (replace(problem, m=m, n=n, k=k) for m, n, k in _PROBES)
    return not any(kernel.refusal(p, soc) or kernel.violations(p, soc, tiling) for p in probes)

"""Tilings that are legal whatever the shape, for a client that cannot run a kernel's rules.

A kind is a problem's key without its shape, with `batch` and `groups` written 2 for any number above 1.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace

from search_spaces import KERNELS, Kernel, Problem, Soc, Tiling
from search_spaces.problem import MAX_DIMENSION
from search_spaces.table import round_up
from tuner.headers.shapes import kinds


@dataclass(frozen=True)
class Fallback:
    tiling: Tiling | None
    """None where no one tiling is legal for every shape."""
    multiples: tuple[int, ...]
    most: tuple[int, ...]
    """The kernel takes only an M, N and K that are multiples of `multiples`, up to `most`."""


Fallbacks = dict[str, dict[str, Fallback] | None]
"""For each kernel, a fallback for every kind that it takes; or None where the vendor's own code tiles it."""

_HUGE = 2**20 + 1
_PROBES = ((1, 1, 1), (_HUGE, 3, 17), (3, _HUGE, 1000), (1000, 17, _HUGE), (70_001, 70_001, 70_001))


def fallbacks(soc: Soc) -> Fallbacks:
    return {name: _of_kernel(kernel, soc) for name, kernel in KERNELS.items() if soc.arch in kernel.archs}


def _of_kernel(kernel: Kernel, soc: Soc) -> dict[str, Fallback] | None:
    found: dict[str, Fallback] = {}
    for problem in kinds(kernel, soc):
        stock = kernel.stock(problem, soc)
        if stock is None:
            return None
        found[problem.key.partition(",")[2]] = _fallback(kernel, problem, soc, stock)
    return found


def _fallback(kernel: Kernel, problem: Problem, soc: Soc, stock: Tiling) -> Fallback:
    """Legality is judged at the corners of the space of shapes. A property test holds it to the rest."""
    multiples, most = zip(*(_sides_taken(kernel, problem, soc, axis) for axis in "mnk"), strict=True)
    shapes = (map(min, map(round_up, shape, multiples), most) for shape in _PROBES)
    probes = (replace(problem, m=m, n=n, k=k) for m, n, k in shapes)
    illegal = any(kernel.refusal(p, soc) or kernel.violations(p, soc, stock) for p in probes)
    return Fallback(None if illegal else stock, multiples, most)


def _sides_taken(kernel: Kernel, problem: Problem, soc: Soc, axis: str) -> tuple[int, int]:
    """What one side must be a multiple of, and how long it may be."""
    fields, plain = problem.to_fields(), getattr(problem, axis)

    def refuses(side: int) -> bool:
        return kernel.refusal(Problem(**{**fields, axis: side}), soc) is not None

    multiple = 1
    while multiple < plain and refuses(plain + multiple):
        multiple *= 2
    sides = range(plain, MAX_DIMENSION + 1, multiple)
    return multiple, sides[bisect_left(sides, True, key=refuses) - 1] if refuses(sides[-1]) else sides[-1]

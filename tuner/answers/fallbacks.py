"""Tilings that are legal whatever the shape, for a client that cannot run a kernel's rules.

A kind is a problem's key without its shape, with `batch` and `groups` written 2 for any number above 1.
"""

from bisect import bisect_left
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from itertools import islice

from search_spaces import KERNELS, InputError, Kernel, Problem, Soc, Target, Tiling
from search_spaces.kinds import kinds
from search_spaces.problem import MAX_DIMENSION, kind_of
from search_spaces.table import round_up
from tuner.answers.evidence import Key, key_of
from tuner.answers.failed import FailedTilings
from tuner.answers.stored import may_serve


@dataclass(frozen=True)
class Fallback:
    tiling: Tiling | None
    """None where no one tiling is legal for every shape."""
    multiples: tuple[int, ...]
    most: tuple[int, ...]
    """The kernel takes only an M, N and K that are multiples of `multiples`, up to `most`."""
    aligned: tuple[tuple[int, ...], Tiling] | None = None
    """Where some unaligned shapes meet a defect of the kernel: multiples that are safe, and their tiling."""


Fallbacks = dict[str, dict[str, Fallback] | None]
"""For each kernel, a fallback for every kind that it takes; or None where the vendor's own code tiles it."""

_TILINGS_TRIED = 32
_HUGE = 2**20 + 1
_PROBES = (
    *((1, 1, 1), (70_001, 70_001, 70_001)),
    *((_HUGE, 3, 17), (3, _HUGE, 1000), (1000, 17, _HUGE)),
    *((3, 3, _HUGE), (_HUGE, _HUGE, 3)),  # Many short rows, in either operand, transposed or not.
)


def fallbacks(soc: Soc, failed: FailedTilings) -> Fallbacks:
    kernels = [kernel for kernel in list(KERNELS.values()) if soc.arch in kernel.archs]
    return {kernel.name: _of_kernel(kernel, soc, failed) for kernel in kernels}


def _ordinary_tilings(target: Target, failed: Set[Key]) -> Iterator[Tiling]:
    """Give the tilings that a fallback is chosen from: the stock one first, and none that has failed."""
    stock = target.kernel.stock(kind_of(target.problem), target.soc)
    if stock and key_of(stock) not in failed:
        yield stock  # It nearly always serves, which spares listing the others.
    for tiling in target.kernel.ordinary_tilings(target.problem, target.soc):
        if tiling != stock and key_of(tiling) not in failed:
            yield tiling


def _fallback(kind: Target, failed: Set[Key]) -> Fallback:
    """Judge legality at the corners of the space of shapes. A property test holds it to the rest."""
    kernel, problem, soc = kind.kernel, kind.problem, kind.soc
    taken, most = zip(*(_sides_taken(kernel, problem, soc, axis) for axis in "mnk"), strict=True)
    multiples = tuple(map(max, taken, kernel.safe_multiples(problem)))
    shapes = (map(min, map(round_up, shape, multiples), most) for shape in _PROBES)
    probes = [replace(kind, problem=replace(problem, m=m, n=n, k=k)) for m, n, k in shapes]
    tried = islice(_ordinary_tilings(kind, failed), _TILINGS_TRIED if kernel.carries_over else 0)
    legal = (tiling for tiling in tried if all(may_serve(probe, tiling, failed) for probe in probes))
    tiling = next(legal, None)
    if multiples == taken or tiling is None:
        return Fallback(tiling, taken, most)
    return Fallback(None, taken, most, (multiples, tiling))


def any_shape_tiling(target: Target, failed: Set[Key]) -> Tiling:
    """Give a tiling that, once resized, is legal whatever M is."""
    if target.stock() is None:
        tiling = next(_ordinary_tilings(target, failed), None)
    else:
        found = _fallback(replace(target, problem=kind_of(target.problem)), failed)
        tiling = found.aligned[1] if found.aligned else found.tiling
    if tiling is None:
        raise InputError(f"{target.kernel.name} has no tiling for every shape that is not known to fail")
    return tiling


def _of_kernel(kernel: Kernel, soc: Soc, failed: FailedTilings) -> dict[str, Fallback] | None:
    found: dict[str, Fallback] = {}
    for problem in kinds(kernel, soc):
        kind = Target(soc, kernel, problem)
        if kind.stock() is None:
            return None
        found[problem.key.partition(",")[2]] = _fallback(kind, failed.of_kind(kind))
    return found


def _sides_taken(kernel: Kernel, problem: Problem, soc: Soc, axis: str) -> tuple[int, int]:
    """Give what one side must be a multiple of, and how long it may be."""
    fields, plain = problem.to_fields(), getattr(problem, axis)

    def refuses(side: int) -> bool:
        return kernel.refusal(Problem(**{**fields, axis: side}), soc) is not None

    multiple = 1
    while multiple < plain and refuses(plain + multiple):
        multiple *= 2
    sides = range(plain, MAX_DIMENSION + 1, multiple)
    return multiple, sides[bisect_left(sides, True, key=refuses) - 1] if refuses(sides[-1]) else sides[-1]

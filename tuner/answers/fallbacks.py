"""Tilings that are legal whatever the shape, for a client that cannot run a kernel's rules.

A kind is a problem's key without its shape, with `batch` and `groups` written 2 for any number above 1.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Set
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from search_spaces import KERNELS, InputError, Kernel, Problem, Soc, Target, Tiling
from search_spaces.kinds import kinds, refuses_shape
from search_spaces.problem import MAX_DIMENSION, kind_of
from search_spaces.table import ScalarTable, round_up
from tuner.answers.evidence import Key, key_of
from tuner.answers.failed import FailedTilings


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


def _ordinary_tilings(target: Target, stock: Tiling | None, failed: Set[Key]) -> Iterator[Tiling]:
    """Give the tilings that a fallback is chosen from: the stock one first, and none that has failed."""
    if stock and key_of(stock) not in failed:
        yield stock  # It nearly always serves, which spares listing the others.
    for tiling in target.kernel.ordinary_tilings(target.problem, target.soc):
        if tiling != stock and key_of(tiling) not in failed:
            yield tiling


def _fallback(kind: Target, failed: Set[Key], limits: set[int]) -> Fallback:
    """Judge legality at the corners of the space of shapes. A property test holds it to the rest."""
    kernel, problem, soc = kind.kernel, kind.problem, kind.soc
    taken, most = zip(*(_sides_taken(kind, axis, limits) for axis in range(3)), strict=True)
    multiples = tuple(map(max, taken, kernel.safe_multiples(problem)))
    shapes = (map(min, map(round_up, shape, multiples), most) for shape in _PROBES)
    probes = [problem.with_shape(*shape) for shape in shapes]
    tiling = None
    if kernel.carries_over and not any(refuses_shape(kernel, probe, soc) for probe in probes):
        tried = islice(_ordinary_tilings(kind, kind.stock(), failed), _TILINGS_TRIED)
        tiling = next((each for each in tried if _is_legal_for_all(kind, each, probes)), None)
    if multiples == taken or tiling is None:
        return Fallback(tiling, taken, most)
    return Fallback(None, taken, most, (multiples, tiling))


def _is_legal_for_all(kind: Target, tiling: Tiling, probes: list[Problem]) -> bool:
    if kind.violations(tiling):  # It also checks the knobs' ranges, which no shape changes.
        return False
    table = ScalarTable(tiling)
    return all(rule.holds(probe, kind.soc, table) for probe in probes for rule in kind.kernel.rules)


def any_shape_tiling(target: Target, failed: Set[Key]) -> Tiling:
    """Give a tiling that, once resized, is legal whatever M is."""
    if target.stock() is None:
        tiling = next(_ordinary_tilings(target, None, failed), None)
    else:
        found = _fallback(replace(target, problem=kind_of(target.problem)), failed, set())
        tiling = found.aligned[1] if found.aligned else found.tiling
    if tiling is None:
        raise InputError(f"{target.kernel.name} has no tiling for every shape that is not known to fail")
    return tiling


def _of_kernel(kernel: Kernel, soc: Soc, failed: FailedTilings) -> dict[str, Fallback] | None:
    usual = _without_failures(kernel, soc, (id(kernel), kernel.legality_digest()))
    if usual is None:
        return None
    barred = failed.by_kind(soc, kernel)
    return {
        p.key.partition(",")[2]: _fallback(Target(soc, kernel, p), barred[p.key], set())
        if p.key in barred
        else fallback
        for p, fallback in usual.items()
    }


@lru_cache(256)
def _without_failures(kernel: Kernel, soc: Soc, version: Hashable) -> dict[Problem, Fallback] | None:
    """Give each kind's fallback. `version` tells a kernel from its namesake, which it equals."""
    found: dict[Problem, Fallback] = {}
    limits: set[int] = set()
    for problem in kinds(kernel, soc):
        kind = Target(soc, kernel, problem)
        if kind.stock() is None:
            return None
        found[problem] = _fallback(kind, frozenset(), limits)
    return found


def _sides_taken(kind: Target, axis: int, limits: set[int]) -> tuple[int, int]:
    """Give what one side must be a multiple of, and how long it may be.

    `limits` collects the longest sides of the kernel's other kinds, which are tried before a bisection.
    """
    p = kind.problem
    shape = [p.m, p.n, p.k]
    plain = shape[axis]

    def refuses(side: int) -> bool:
        shape[axis] = side
        return refuses_shape(kind.kernel, p.with_shape(*shape), kind.soc)

    multiple = 1
    while multiple < plain and refuses(plain + multiple):
        multiple *= 2
    sides = range(plain, MAX_DIMENSION + 1, multiple)
    if not refuses(sides[-1]):
        return multiple, sides[-1]
    known = (side for side in limits if side in sides and not refuses(side) and refuses(side + multiple))
    most = next(known, None) or sides[bisect_left(sides, True, key=refuses) - 1]
    limits.add(most)
    return multiple, most

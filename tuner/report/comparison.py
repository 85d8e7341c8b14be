"""Two profiles side by side, measured against measured, also where a change gave a matmul another shape."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import product

from search_spaces import Problem
from tuner.report.results import Comparison, Measured, Pairing

_PADDING = 0.15
_LEAST_PADDING = 256
"""A side counts as padded if it grew by up to that share, or within the next multiple of this."""
_MOST_UNPAIRED = 300


def compare(
    name: str, earlier: list[Measured], later: list[Measured], earlier_profiled_us: float
) -> Comparison:
    """Pair the work of two profiles, after scaling the earlier one to the later one's steps."""
    scale = _step_ratio(earlier, later)
    pairings = _pairings(earlier, later, scale)
    if not any(pairing.earlier and pairing.later for pairing in pairings):
        # With no work in common, nothing shows how many steps each holds.
        scale, pairings = 1, _pairings(earlier, later, 1)
    return Comparison(name, scale, earlier_profiled_us * scale, tuple(pairings))


def _pairings(earlier: list[Measured], later: list[Measured], scale: float) -> list[Pairing]:
    old = {each.problem: replace(each, calls=each.calls * scale) for each in earlier}
    new = {each.problem: each for each in later}
    pairings = []
    for problem in [problem for problem in new if problem in old]:
        # Calls that only one side has may have been fused or cut, so they stay to be paired.
        calls = min(old[problem].calls, new[problem].calls)
        pairings.append(Pairing("same", (_take(old, problem, calls),), (_take(new, problem, calls),)))
    pairings += _one_for_one(old, new)
    for axis in "nkm":
        pairings += _regrouped(old, new, axis)
    pairings += [Pairing("gone", (each,), ()) for each in old.values()]
    pairings += [Pairing("new", (), (each,)) for each in new.values()]
    return sorted(pairings, key=lambda pairing: -abs(pairing.change_us))


def _take(side: dict[Problem, Measured], problem: Problem, calls: float) -> Measured:
    whole = side.pop(problem)
    if not math.isclose(whole.calls, calls):
        side[problem] = replace(whole, calls=whole.calls - calls)
    return replace(whole, calls=calls)


def _step_ratio(earlier: list[Measured], later: list[Measured]) -> float:
    """Find how many more steps the later profile holds, from the calls of the problems that both have."""
    calls = {each.problem: each.calls for each in earlier}
    ratios = [each.calls / calls[each.problem] for each in later if each.problem in calls]
    ratios = ratios or [
        new.calls / old.calls
        for old, new in product(_largest(earlier), _largest(later))
        if _is_twin(old, new)
    ]
    votes = Counter(ratios).most_common()
    if votes and votes[0][1] > max(len(ratios) / 2, 1):
        return votes[0][0]
    # No remedy changes the number of multiplies by much.
    work = _multiplies(later) / _multiplies(earlier)
    if abs(work - 1) <= _PADDING:
        return 1.0
    if ratios:
        return min(ratios, key=lambda ratio: abs(math.log(ratio / work)))
    simple = Fraction(max(work, 1 / work)).limit_denominator(2)
    return float(simple if work > 1 else 1 / simple)


def _multiplies(side: Iterable[Measured]) -> float:
    return sum(each.calls * each.problem.multiplies for each in side)


def _largest(side: Iterable[Measured]) -> list[Measured]:
    return sorted(side, key=lambda each: -each.calls * each.observed_us)[:_MOST_UNPAIRED]


def _is_twin(one: Measured, other: Measured, axes: str = "mnk") -> bool:
    """Say whether two problems differ along these axes by no more than padding."""
    p, q = one.problem, other.problem
    sides = (sorted((getattr(p, axis), getattr(q, axis))) for axis in axes)
    return (p.batch, p.groups) == (q.batch, q.groups) and all(
        long <= short * (1 + _PADDING) or (long % 16 == 0 and long - short <= -short % _LEAST_PADDING)
        for short, long in sides
    )


def _one_for_one(old: dict[Problem, Measured], new: dict[Problem, Measured]) -> Iterator[Pairing]:
    """Pair problems with equal calls, the nearest shapes first."""
    twins = [
        (before, after)
        for before, after in product(_largest(old.values()), _largest(new.values()))
        if math.isclose(before.calls, after.calls, rel_tol=0.01) and _is_twin(before, after)
    ]
    for before, after in sorted(twins, key=lambda pair: _distance(pair[0].problem, pair[1].problem)):
        p, q = before.problem, after.problem
        if p in old and q in new:
            retyped = (p.dtype, p.weight_dtype) != (q.dtype, q.weight_dtype)
            relation = "padded" if p.shape != q.shape else "types" if retyped else "layout"
            yield Pairing(relation, (old.pop(p),), (new.pop(q),))


def _distance(p: Problem, q: Problem) -> tuple[float, bool]:
    return abs(math.log(p.m / q.m)) + abs(math.log(p.n / q.n)) + abs(
        math.log(p.k / q.k)
    ), p.trans_a != q.trans_a


def _regrouped(old: dict[Problem, Measured], new: dict[Problem, Measured], axis: str) -> Iterator[Pairing]:
    """Pair the sets that do the same work in more or fewer pieces along one axis."""
    others = "mnk".replace(axis, "")
    for first in _largest(old.values()):
        if first.problem not in old:
            continue
        before, after = (
            tuple(
                each
                for each in _largest(side.values())
                if _is_twin(first, each, others) and each.problem.trans_a == first.problem.trans_a
            )
            for side in (old, new)
        )
        # The first alone may account for the new pieces, while its like are simply gone.
        for group in (before, (first,)):
            if group and after and abs(_multiplies(after) / _multiplies(group) - 1) <= _PADDING:
                is_cut = sum(each.calls for each in after) > sum(each.calls for each in group)
                yield Pairing(
                    "chunked" if is_cut else "fused",
                    tuple(old.pop(each.problem) for each in group),
                    tuple(new.pop(each.problem) for each in after),
                )
                break

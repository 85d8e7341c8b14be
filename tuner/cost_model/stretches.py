"""Cuts a list of Ms into stretches over which some tilings have one schedule, to score each in one call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from search_spaces import Problem, Schedule, Table, Target
from search_spaces.schedule import as_batch
from search_spaces.table import Bools
from tuner.cost_model.facts import facts_of


class Stretch(NamedTuple):
    first: int
    """The place of its first M in the list."""
    legal: Bools
    schedule: Schedule
    """Of the legal tilings."""
    problems: NDArray[Any]
    """A record of facts for each M."""


def stretches(target: Target, pool: Table, ms: Sequence[int]) -> Iterator[Stretch]:
    """Give the stretches at which some tiling is legal, in no order.

    Rules and schedules change with M only one way, so a span whose two ends are alike is alike throughout.
    That fails where rules depend on what divides M: for a transposed A, and where tilings do not carry over.
    """
    kernel, soc, p = target.kernel, target.soc, target.problem

    @cache
    def stated(place: int) -> tuple[Bools, Schedule | None]:
        problem = replace(p, m=ms[place])
        table = kernel.resized(problem, soc, pool)
        legal = kernel.legal(problem, soc, table)
        return legal, kernel.schedule(problem, soc, table.take(legal)) if legal.any() else None

    def is_one_stretch(first: int, last: int) -> bool:
        if p.trans_a or not kernel.carries_over:
            return False
        (legal, s), (last_legal, last_s) = stated(first), stated(last)
        # A kernel that runs several rows for each row of A states another M than the problem's.
        if s is None or last_s is None or last_s.problem.m != _as_run(p, ms[last])[0]:
            return False
        return np.array_equal(legal, last_legal) and np.array_equal(s.matrix, last_s.matrix)

    spans = [(0, len(ms) - 1)] if len(ms) else []
    while spans:
        first, last = spans.pop()
        if first < last and not is_one_stretch(first, last):
            middle = (first + last) // 2
            spans += [(first, middle), (middle + 1, last)]
            continue
        legal, s = stated(first)
        if s is not None:
            problems = facts_of(soc, target.l2, s.problem).repeat(last + 1 - first)
            if first < last:
                problems["m"], problems["batch"] = np.transpose([_as_run(p, m) for m in ms[first : last + 1]])
            yield Stretch(first, legal, s, problems)


def _as_run(p: Problem, m: int) -> tuple[int, int]:
    """Give the M and the batch that the hardware sees."""
    if p.groups == 1:
        return m, p.batch
    run = as_batch(p.with_shape(m, p.n, p.k))
    return run.m, run.batch

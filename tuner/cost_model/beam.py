"""The search's two loops over a schedule's rows. `compiled.py` compiles them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from search_spaces.table import Floats, Ints

ODD_TILE, ODD_DEPTH = 0.03, 0.005
"""The handicaps for a side of the output tile, and for a depth, that is no power of two."""


def shape_handicaps(m: int, n: int, k: int, schedules: NDArray[Any], factors: Floats) -> None:
    """Fill in a factor for each row's odd sides and depths. One that spans the whole problem is not odd."""
    for index in range(len(schedules)):
        s = schedules[index]
        odd_m, odd_n = s.l0_m & (s.l0_m - 1) != 0 and s.l0_m < m, s.l0_n & (s.l0_n - 1) != 0 and s.l0_n < n
        odd_l0, odd_l1 = (
            s.l0_k & (s.l0_k - 1) != 0 and s.l0_k < k,
            s.l1_ka & (s.l1_ka - 1) != 0 and s.l1_ka < k,
        )
        factors[index] = 1 + ODD_TILE * (odd_m or odd_n) + ODD_DEPTH * (odd_l0 or odd_l1)


def choose_leaders(schedules: NDArray[Any], costs: Floats, slack: float, leaders: Ints) -> int:
    """Fill in the best row of each of the best ways to cut up the problem, and give how many there are.

    One row for each way, lest its variations fill the beam. `costs` is used up.
    """
    limit = np.inf
    for count in range(len(leaders)):
        best = 0
        for index in range(len(costs)):
            if costs[index] < costs[best]:
                best = index
        if count == 0:
            limit = costs[best] * slack
        elif not costs[best] <= limit:
            return count
        leaders[count], a = best, schedules[best]
        for index in range(len(costs)):
            if costs[index] <= limit:
                b = schedules[index]
                if (
                    a.task_m == b.task_m
                    and a.task_n == b.task_n
                    and a.split_k == b.split_k
                    and a.split == b.split
                ):
                    costs[index] = np.inf
    return len(leaders)

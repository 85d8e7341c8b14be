"""The search's two loops over a schedule's rows. `compiled.py` compiles them."""

from typing import Any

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


def choose_leaders(m: int, n: int, schedules: NDArray[Any], order: Ints, leaders: Ints) -> int:
    """Fill in the best row of each of the best ways to cut up the problem, and give how many there are.

    `order` lists the rows that may lead, best first.
    A leader shuts out its own variations, lest they fill the beam, and larger odd tiles that save no task.
    """

    def shuts_out(side: int, other: int, whole: int) -> bool:
        is_odd = other & (other - 1) != 0
        return side == other or (side < other and is_odd and -whole // side == -whole // other)

    count = 0
    for index in order:
        if count == len(leaders):
            break
        b, is_new = schedules[index], True
        for leader in leaders[:count]:
            a = schedules[leader]
            same_split = a.split_k == b.split_k and a.split == b.split
            if same_split and shuts_out(a.task_m, b.task_m, m) and shuts_out(a.task_n, b.task_n, n):
                is_new = False
                break
        if is_new:
            leaders[count] = index
            count += 1
    return count

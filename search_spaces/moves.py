"""A move may have a quick form, which the model's search for one best tiling takes in its place."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from search_spaces.kernel import Move
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Ints, Table, ceil_div, floor_pow2, round_up

_DEPTH_BYTES = np.array([128, 256, 512, 768, 1024, 1536, 2048, 4096])
_LINE_BYTES = np.array([32, 128, 256, 512])
_STEPS_OVER_K = np.array([1, 2, 3, 4])
_SHORT_K = 1024
_SHALLOW_BYTES = np.array([32, 64, 192])


@dataclass(frozen=True)
class _TwoForms:
    whole: Move
    quick: Move

    def __call__(self, p: Problem, soc: Soc, t: Table) -> Table:
        return self.whole(p, soc, t)


def with_quick_form(quick: Move) -> Callable[[Move], Move]:
    """Decorate a move with one that gives only those of its rows that the model ever rates best.

    A measured search, and `Kernel.candidates`, still get all rows.
    """
    return lambda whole: _TwoForms(whole, quick)


def quick_form(move: Move) -> Move:
    """Give the move's quick form, or else the move itself."""
    return move.quick if isinstance(move, _TwoForms) else move


def few_depths(p: Problem, k: Ints, l1_limit: Ints, l0_limit: Ints, unit: int) -> tuple[Ints, Ints, Ints]:
    """Give the depths worth scoring for some tiles, as three columns: the tile's number, `l1_k` and `l0_k`.

    They are round numbers of bytes, the deepest that fit, and those that cut `k` into a few equal steps.
    The arguments have an entry for each tile. Every depth is a multiple of `unit`, and `l0_k` divides `l1_k`.
    """
    deepest = np.minimum(l1_limit, round_up(k, unit))[:, None]
    lines = np.maximum(_LINE_BYTES / p.in_bytes, unit).astype(np.int64)
    round_bytes = np.concatenate([_DEPTH_BYTES, _SHALLOW_BYTES]) if p.k <= _SHORT_K else _DEPTH_BYTES
    wanted = np.empty((len(k), len(round_bytes) + len(lines) + len(_STEPS_OVER_K)), dtype=np.int64)
    wanted[:, : len(round_bytes)] = round_bytes / p.in_bytes
    wanted[:, len(round_bytes) : -len(_STEPS_OVER_K)] = deepest // lines * lines
    wanted[:, -len(_STEPS_OVER_K) :] = ceil_div(k[:, None], _STEPS_OVER_K * unit) * unit
    l1_k = np.sort(np.where(wanted <= deepest, wanted // unit * unit, 0), axis=1)
    is_new = l1_k > 0
    is_new[:, 1:] &= l1_k[:, 1:] > l1_k[:, :-1]
    tile, depth = is_new.nonzero()[0], l1_k[is_new]
    # The fewest equal cube steps, where they are whole units. Else a power of two divides the depth.
    room = np.maximum(l0_limit[tile], unit)
    steps = ceil_div(depth, room // unit * unit)
    even = depth // steps
    return tile, depth, np.where(depth % (steps * unit), np.minimum(depth & -depth, floor_pow2(room)), even)

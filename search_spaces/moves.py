"""A move may have a quick form, which the model's search for one best tiling takes in its place."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from search_spaces.kernel import Move
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Ints, Table, ceil_div, round_up

_DEPTH_BYTES = (128, 256, 512, 768, 1024, 1536, 2048, 4096)
_LINE_BYTES = (32, 128, 256, 512)
_MORE_STEPS = np.array([0, 1, 2, 3])
_FULL_STEPS = np.array([2, 3])
_MOST_L0_UNITS = 128
_SHORT_K = 1024
_SHALLOW_BYTES = (32, 64, 96, 192)


@dataclass(frozen=True)
class _TwoForms:
    whole: Move
    quick: Move

    def __call__(self, p: Problem, soc: Soc, t: Table) -> Table:
        return self.whole(p, soc, t)


def with_quick_form(quick: Move) -> Callable[[Move], Move]:
    """Decorate a move with one that gives only those of its rows that the model ever rates best.

    The quick form's rows are scored before any rule is checked. They may break a rule, though that costs
    time, but each knob must be at least its lowest value. The same then holds for the kernel's seeds.
    A measured search, and `Kernel.candidates`, still get all rows.
    """
    return lambda whole: _TwoForms(whole, quick)


def already_quick(move: Move) -> Move:
    """Mark a move of few and legal rows as its own quick form, which spares the check of its rules."""
    return _TwoForms(move, move)


def has_quick_form(move: Move) -> bool:
    return isinstance(move, _TwoForms)


def quick_form(move: Move) -> Move:
    """Give the move's quick form, or else the move itself."""
    return move.quick if isinstance(move, _TwoForms) else move


@cache
def _in_elements(element_bytes: float, unit: int, shallow_too: bool) -> tuple[Ints, Ints]:
    """Give the round depths and the line lengths, each as one row of whole units."""
    depths, lines = (
        np.unique(np.maximum(np.array(sizes) / element_bytes // unit, 1).astype(np.int64) * unit)[None]
        for sizes in (_DEPTH_BYTES + _SHALLOW_BYTES * shallow_too, _LINE_BYTES)
    )
    return depths, lines


def few_depths(p: Problem, k: Ints, l1_limit: Ints, l0_limit: Ints, unit: int) -> tuple[Ints, Ints, Ints]:
    """Give the depths worth scoring for some tiles, as three columns: the tile's number, `l1_k` and `l0_k`.

    They are round numbers of bytes, the deepest that fit, a few full L0 buffers, and equal parts of `k`.
    The arguments have an entry for each tile. Every depth is a multiple of `unit`, and `l0_k` divides `l1_k`.
    """
    deepest = np.minimum(l1_limit, round_up(k, unit))[:, None]
    round_depths, lines = _in_elements(p.in_bytes, unit, int(k.min(initial=p.k)) <= _SHORT_K)
    units = ceil_div(k[:, None], unit)
    equal_steps = ceil_div(units, ceil_div(units, np.maximum(deepest // unit, 1)) + _MORE_STEPS) * unit
    room = np.minimum(np.maximum(l0_limit // unit, 1), _MOST_L0_UNITS)
    full_l0 = room[:, None] * unit
    options = round_depths.repeat(len(k), 0), deepest // lines * lines, equal_steps, full_l0 * _FULL_STEPS
    l1_k = np.concatenate(options, axis=1)
    l1_k[l1_k > deepest] = 0
    l1_k.sort(axis=1)
    is_new = l1_k > 0
    is_new[:, 1:] &= l1_k[:, 1:] > l1_k[:, :-1]
    tile, depth = is_new.nonzero()[0], l1_k[is_new]
    divisors = _largest_divisors(int(deepest.max(initial=0) // unit).bit_length())
    return tile, depth, divisors[depth // unit, room[tile] - 1] * unit


@cache
def _largest_divisors(bits: int) -> Ints:
    """Give a table whose entry [n, i] is the largest divisor of n up to i + 1, for each n of so many bits."""
    divisors = np.arange(1, _MOST_L0_UNITS + 1)
    return np.maximum.accumulate(np.where(np.arange(1 << bits)[:, None] % divisors, 1, divisors), axis=1)

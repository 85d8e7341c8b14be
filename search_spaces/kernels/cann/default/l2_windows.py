"""How MatMulV3 cuts the base template's output into windows, so that a window's operands stay in L2."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Tiling, ceil_div


class _Cut(NamedTuple):
    tiles: int
    """Of a window, along one side."""
    sharers: int
    """The cores that read the same rows at once in the last window."""


def l2_budget_bytes(soc: Soc) -> float:
    """Give what CANN lets a window take: 100 MiB of an L2 of 192."""
    return soc.l2_bytes * 100 / 192


def windows_that_fit(p: Problem, soc: Soc, base: Tiling) -> Tiling | None:
    """Give the L2 fields, or None where the problem needs no cut or CANN finds none."""
    budget_bytes = l2_budget_bytes(soc)
    if p.least_bytes <= budget_bytes:
        return None
    rows, columns = base["baseM"], base["baseN"]
    most, few = (5, 4) if soc.cube_cores == 20 else (6, 3)
    # The tile's longer side is the outer one. The inner one takes fewer sharers where it is contiguous.
    n_is_outer = columns >= rows
    cuts_m = list(_cuts(p.m, rows, soc, few if n_is_outer and p.trans_a else most))
    cuts_n = list(_cuts(p.n, columns, soc, few if not n_is_outer and not p.trans_b else most))
    pairs = ((m, n) for n, m in product(cuts_n, cuts_m)) if n_is_outer else product(cuts_m, cuts_n)
    best = None
    for m, n in pairs:
        height, width = m.tiles * rows, n.tiles * columns
        fits = (height + width) * p.k * p.in_bytes + height * width * p.out_bytes <= budget_bytes
        if fits and (best is None or (m.sharers <= best[0].sharers and n.sharers <= best[1].sharers)):
            best = m, n
    return None if best is None else _fields(p, base, best[0].tiles, best[1].tiles)


def four_row_windows(p: Problem, soc: Soc, base: Tiling) -> Tiling:
    """Give the L2 fields of windows that hold one wave, four tiles high."""
    return _fields(p, base, 4, max(soc.cube_cores // 4, 1))


def _cuts(side: int, tile: int, soc: Soc, most_sharers: int) -> Iterator[_Cut]:
    """Give ever smaller windows along one side, but none that leaves too thin a last window."""
    cores = soc.cube_cores
    sizes = range(cores, max(cores // most_sharers, 1) - 1, -1)
    for windows in dict.fromkeys(max(side // (tile * size), 1) for size in sizes):
        tiles = ceil_div(ceil_div(side, windows), tile)
        last = (ceil_div(side, tile) - 1) % tiles + 1
        if last * most_sharers >= cores:
            yield _Cut(tiles, ceil_div(cores, last))


def _fields(p: Problem, base: Tiling, high: int, wide: int) -> Tiling:
    tiles_m, tiles_n = ceil_div(p.m, base["baseM"]), ceil_div(p.n, base["baseN"])
    return {
        "l2MTileCnt": ceil_div(tiles_m, high),
        "l2NTileCnt": ceil_div(tiles_n, wide),
        "l2MTileBlock": min(high, tiles_m),
        "l2NTileBlock": min(wide, tiles_n),
    }

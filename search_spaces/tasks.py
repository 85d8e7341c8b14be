"""A schedule's tasks one by one, for drawings and for checking the closed forms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import lcm

from search_spaces.block_order import strip_tile, tail_pieces
from search_spaces.schedule import Order, Schedule, Split
from search_spaces.table import ceil_div


@dataclass(frozen=True)
class Task:
    core: int
    batch: int
    m: range
    n: range
    k: range


def tasks(s: Schedule, index: int = 0) -> Iterator[Task]:
    """Give the tasks of one candidate, lazily, each core's in the order in which it runs them."""
    p = s.problem
    cores, tiles, split = int(s.cores[index]), int(s.tiles[index]), Split(s.split[index])
    task_m, task_n, unit = int(s.task_m[index]), int(s.task_n[index]), int(s.split_unit[index])
    slices, steps = int(s.split_k[index]), ceil_div(p.k, unit)

    def task(core: int, batch: int, row: int, column: int, span: range) -> Task:
        return Task(
            core,
            batch,
            range(p.m)[row * task_m : (row + 1) * task_m],
            range(p.n)[column * task_n : (column + 1) * task_n],
            range(p.k)[span.start * unit : span.stop * unit],
        )

    count = tiles * p.batch * slices
    whole = count - count % cores if split in (Split.STREAM, Split.TAIL) else count
    cut = []
    for number in range(p.batch * slices):
        batch, part = divmod(number, slices)
        for place, (core, row, column) in enumerate(_dealt_tiles(s, index)):
            if number * tiles + place >= whole:
                cut.append((batch, row, column))
            else:
                core = part if split is Split.PER_CORE else (core + number * tiles) % cores
                yield task(core, batch, row, column, _share(steps, slices, part))
    if split is Split.TAIL:
        down, across = tail_pieces(p, s.row(index), len(cut))
        for core, ((batch, row, column), j, i) in enumerate(product(cut, range(across), range(down))):
            tile = task(core, batch, row, column, range(steps))
            piece = replace(tile, m=_piece(tile.m, down, i), n=_piece(tile.n, across, j))
            if piece.m and piece.n:
                yield piece
        return
    for core, (place, (batch, row, column)) in product(range(cores), enumerate(cut)):
        share = _share(len(cut) * steps, cores, core)
        if span := range(max(share.start - place * steps, 0), min(share.stop - place * steps, steps)):
            yield task(core, batch, row, column, span)


def _piece(side: range, pieces: int, piece: int) -> range:
    length = ceil_div(len(side), pieces)
    return side[piece * length : (piece + 1) * length]


def _share(total: int, parts: int, part: int) -> range:
    size, extra = divmod(total, parts)
    start = part * size + min(part, extra)
    return range(start, start + size + (part < extra))


def _dealt_tiles(s: Schedule, index: int) -> Iterator[tuple[int, int, int]]:
    """Give core, tile row and tile column, for one pass over the output."""
    tiles_m, tiles_n, cores = int(s.tiles_m[index]), int(s.tiles_n[index]), int(s.cores[index])
    order, window_m, window_n = Order(s.order[index]), int(s.window_m[index]), int(s.window_n[index])
    if order in (Order.STRIPS_M, Order.STRIPS_N, Order.ASWT):
        offset = window_n if order is Order.STRIPS_N else window_m
        for place in range(tiles_m * tiles_n):
            yield place % cores, *strip_tile(place, tiles_m, tiles_n, offset, order)
        return
    first_core = 0
    for band, top in enumerate(range(0, tiles_m, window_m)):
        for left in range(0, tiles_n, window_n)[:: -1 if band % 2 else 1]:
            a, b = min(window_m, tiles_m - top), min(window_n, tiles_n - left)
            for core, r, c in _window(order, a, b, first_core, cores):
                yield core, top + r, left + c
            first_core = (first_core + a * b) % cores


def _window(order: Order, a: int, b: int, first_core: int, cores: int) -> Iterator[tuple[int, int, int]]:
    if order is Order.DIAGONAL:
        for place in range(a * b):
            yield (first_core + place) % cores, place % a, (place + place // lcm(a, b)) % b
        return
    start = 0
    for core in range(cores):
        length = a * b // cores + ((core - first_core) % cores < a * b % cores)
        for place in range(start, start + length):
            yield (core, place // b, place % b) if order is Order.ROW_RUNS else (core, place % a, place // a)
        start += length

"""The output matrix as tiles, each with its core and its place in the block order."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from search_spaces import Schedule
from search_spaces.block_order import core_of_tile
from search_spaces.schedule import Split

MOST_ROWS, MOST_COLUMNS = 32, 64
_WIDTH, _HEIGHT = 640, 400
_THINNEST, _THICKEST = 48, 120


@dataclass(frozen=True)
class Tile:
    row: int
    column: int
    place: int
    core: int | None
    """None where several cores share the tile's K."""
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class TileMap:
    """The top left corner of one batch and one slice of K, which is all of it for most problems."""

    tiles: list[Tile]
    """In block order."""
    rows: int
    columns: int
    width: float
    height: float

    @property
    def route(self) -> str:
        """Give a path through the tiles, broken where the order leaves the corner."""
        moves = ["M", *("L" if b.place == a.place + 1 else "M" for a, b in pairwise(self.tiles))]
        return "".join(
            f"{move}{tile.x + tile.width / 2:.1f} {tile.y + tile.height / 2:.1f}"
            for move, tile in zip(moves, self.tiles, strict=True)
        )


def tile_map(s: Schedule) -> TileMap:
    """Lay out a schedule of one candidate. The cost does not depend on how many tiles there are."""
    tiles, cores = int(s.tiles[0]), int(s.cores[0])
    # What a tile has beyond the output is not drawn.
    task_m, task_n = min(int(s.task_m[0]), s.problem.m), min(int(s.task_n[0]), s.problem.n)
    rows, columns = min(int(s.tiles_m[0]), MOST_ROWS), min(int(s.tiles_n[0]), MOST_COLUMNS)
    row, column = np.divmod(np.arange(rows * columns), columns)

    def dealt_to(count: int) -> list[int]:
        grid = np.stack([s.tiles_m, s.tiles_n, s.order, s.window_m, s.window_n, np.array([count])])
        return list(core_of_tile(row, column, np.repeat(grid, len(row), axis=1)).tolist())

    # With a core for each tile, a tile's core is its place in the order.
    places = dealt_to(tiles)
    shared_from = {Split.STREAM: tiles - tiles % cores, Split.PER_CORE: 0}.get(Split(s.split[0]), tiles)
    scale = min(_WIDTH / (columns * task_n), _HEIGHT / (rows * task_m), _THICKEST / max(task_m, task_n))
    xs = _edges(s.problem.n / task_n, columns, max(scale * task_n, min(_THINNEST, _WIDTH / columns)))
    ys = _edges(s.problem.m / task_m, rows, max(scale * task_m, min(_THINNEST, _HEIGHT / rows)))
    drawn = []
    for place, r, c, core in sorted(zip(places, row.tolist(), column.tolist(), dealt_to(cores), strict=True)):
        box = xs[c], ys[r], xs[c + 1] - xs[c], ys[r + 1] - ys[r]
        drawn.append(Tile(r, c, place, core if place < shared_from else None, *box))
    return TileMap(drawn, rows, columns, xs[-1], ys[-1])


def _edges(length: float, count: int, step: float) -> list[float]:
    """Place the tiles along a side of `length` tiles. A partial one is short, but never too thin to see."""
    last = min(1.0, length - (count - 1))
    return [*(place * step for place in range(count)), (count - 1 + max(last, 0.2)) * step]

"""How often the chip comes back to an operand, and how much it has touched in between."""

from dataclasses import dataclass

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.schedule import Order, Schedule, Split
from search_spaces.table import Floats


@dataclass(frozen=True)
class Reuse:
    """The first axis is A, then B. Cores of one wave that load the same block make one visit."""

    sharers: Floats
    near_visits: Floats
    far_visits: Floats
    near_bytes: Floats
    """Touched between one wave and the next."""
    far_bytes: Floats
    """Touched between one strip, or band of windows, and the next."""
    footprint_bytes: Floats


def reuse(s: Schedule, reloads: Floats, workspace_bytes: Floats) -> Reuse:
    """`reloads` is how often a full task loads A, and B."""
    p = s.problem
    tiles = np.stack([s.tiles_m, s.tiles_n]).astype(np.float64)
    window = np.minimum(np.stack([s.window_m, s.window_n]), tiles)
    together = np.where(s.split == Split.PER_CORE, 1, np.minimum(s.cores, s.tiles))
    by_n = s.order == Order.STRIPS_N

    # Tile rows and columns in a wave. It spills over the edge of a window that is too small for it.
    rows = np.select(
        [s.order == Order.ROW_RUNS, s.order == Order.COLUMN_RUNS, by_n],
        [window[0], window[0], together / window[1]],
        window[0],
    )
    rows = np.clip(rows, together / tiles[1], np.minimum(together, tiles[0])).clip(1)
    columns = np.maximum(together / rows, np.where(s.order >= Order.DIAGONAL, window[1], 1))
    wave = np.stack([rows, np.minimum(columns, np.minimum(together, tiles[1]))])

    sharers = together / wave
    visits = np.maximum(tiles[::-1] / sharers, 1)
    band = np.maximum(window, np.where(s.order <= Order.STRIPS_N, wave, 1))
    far_visits = np.minimum(np.ceil(tiles / band)[::-1], visits) - 1
    far_visits *= np.stack([by_n, ~by_n])

    sides = np.array([[p.m], [p.n]], dtype=np.float64)
    panel = sides / tiles * s.longest_k * p.in_bytes
    tile_bytes = p.m * p.n / s.tiles * np.where(s.finish > 0, ACCUMULATOR_BYTES, p.out_bytes)
    passes = np.minimum(s.cores, s.task_count) / together
    extent = np.where(np.stack([~by_n, by_n]), band, tiles)
    footprint = p.least_bytes + workspace_bytes
    return Reuse(
        sharers=sharers,
        near_visits=visits * reloads - 1 - far_visits,
        far_visits=far_visits,
        near_bytes=np.minimum(2 * passes * ((wave * panel).sum(axis=0) + together * tile_bytes), footprint),
        far_bytes=np.minimum(
            passes * ((extent * panel).sum(axis=0) + extent.prod(axis=0) * tile_bytes), footprint
        ),
        footprint_bytes=footprint,
    )

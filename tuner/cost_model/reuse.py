"""How often the chip comes back to an operand, and how much it has touched in between."""

from dataclasses import dataclass

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.schedule import Finish, Order, Schedule, Split
from search_spaces.table import Floats
from tuner.cost_model.task_shapes import TaskShapes, pair, pieces
from tuner.cost_model.transfers import Loads

_ONLY_B = pair(0, 1)


@dataclass(frozen=True)
class Reuse:
    """Visits to each block of A, and of B. The cores of one wave that load the same block make one visit.

    Apart from the first, a visit misses if more than L2 holds was touched since the one before.
    """

    visits: Floats
    waiting: Floats
    """The share of a visit's cores that wait for a miss: all, unless each starts at another K."""
    task_visits: Floats
    task_bytes: Floats
    """Within a task, which passes over B again for each block of rows."""
    wave_visits: Floats
    wave_bytes: Floats
    """From one wave to the next."""
    band_visits: Floats
    band_bytes: Floats
    """From one strip, or band of windows, to the next."""
    footprint_bytes: Floats


def count_reuse(s: Schedule, shapes: TaskShapes, loads: Loads, workspace_bytes: Floats) -> Reuse:
    p = s.problem
    tiles = pair(s.tiles_m, s.tiles_n)
    window = np.minimum(pair(s.window_m, s.window_n), tiles)
    together = np.where(s.split == Split.PER_CORE, 1.0, np.minimum(s.cores, s.tiles))
    wave = _wave_shape(s, tiles, window, together)
    sharers = together / wave
    visits = np.maximum(tiles[::-1] / sharers, 1)

    by_n = s.order == Order.STRIPS_N
    crossed = pair(by_n, ~by_n)
    band = np.maximum(window, wave * (s.order <= Order.STRIPS_N))
    band_visits = (np.minimum(pieces(tiles, band)[::-1], visits) - 1) * crossed
    band = np.where(crossed, tiles, band)

    panel_bytes = pair(p.m, p.n) / tiles * (shapes.k * p.in_bytes)
    tile_bytes = p.m * p.n / s.tiles * np.where(s.finish == Finish.NONE, p.out_bytes, ACCUMULATOR_BYTES)
    passes_at_once = np.minimum(s.cores, s.task_count) / together
    footprint = p.least_bytes + workspace_bytes
    row_blocks = pieces(shapes.sides[0, 0], s.call_m)
    (wave_a, wave_b), wave_c = wave * panel_bytes, together * tile_bytes
    band_bytes = (band * panel_bytes).sum(axis=0) + band[0] * band[1] * tile_bytes
    return Reuse(
        visits=visits * loads.reloads,
        waiting=np.where(s.shuffle_k, 1 / np.minimum(sharers, pieces(shapes.k, s.l1_ka)), 1),
        task_visits=visits * (row_blocks - 1) * _ONLY_B,
        task_bytes=np.minimum(passes_at_once * ((wave_a + wave_c) / row_blocks + wave_b), footprint),
        wave_visits=visits - 1 - band_visits,
        wave_bytes=np.minimum(2 * passes_at_once * (wave_a + wave_b + wave_c), footprint),
        band_visits=band_visits,
        band_bytes=np.minimum(passes_at_once * band_bytes, footprint),
        footprint_bytes=footprint,
    )


def _wave_shape(s: Schedule, tiles: Floats, window: Floats, together: Floats) -> Floats:
    """The tile rows and columns that one wave touches. It spills out of a window too small for it."""
    most = np.minimum(tiles, together)
    rows = np.where(s.order == Order.STRIPS_N, together / window[1], window[0])
    rows = np.minimum(np.maximum(rows, together / most[1]), most[0])
    columns = np.maximum(together / rows, window[1] * (s.order >= Order.DIAGONAL))
    return np.array([rows, np.minimum(columns, most[1])])

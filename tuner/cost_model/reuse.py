"""How often the chip comes back to an operand, and whether L2 still holds it by then."""

from typing import NamedTuple

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.schedule import Finish, Order, Padding, ScheduleRow, Split
from tuner.cost_model.facts import Facts, Grid
from tuner.cost_model.parameters import Parameters


class Reuse(NamedTuple):
    """The cores of one wave that load the same block share one fetch of it."""

    fetches_a: float
    fetches_b: float
    """How often the whole operand comes from memory."""
    sharers_a: float
    sharers_b: float
    evicted: float
    """The share of all that the kernel touches for which L2 has no room."""
    spilled: float
    """The same for the work in hand between two write-outs of one tile."""


def evicted(p: Facts, q: Parameters, touched_bytes: float) -> float:
    """Give the share of a block that has left L2 by the time that so much else has been touched."""
    room = q.usable_l2 * p.l2_bytes / touched_bytes
    room *= room
    return float(1 / (1 + room * room * room))


def reuse_of(p: Facts, q: Parameters, s: ScheduleRow, g: Grid, workspace_bytes: float) -> Reuse:
    """Follow four distances: within a wave, within a task, from wave to wave, and from strip to strip."""
    tiles, by_n = g.tiles_m * g.tiles_n, s.order == Order.STRIPS_N
    in_strips = s.order <= Order.STRIPS_N or s.order == Order.ASWT
    window_m, window_n = min(g.tiles_m, s.window_m), min(g.tiles_n, s.window_n)
    together = 1.0 if s.split == Split.PER_CORE else min(tiles, s.cores)

    # The tile rows and columns that one wave touches. It spills out of a window too small for it.
    most_n = min(g.tiles_n, together)
    wave_m = min(max(together / window_n if by_n else window_m, together / most_n), min(g.tiles_m, together))
    wave_n = min(max(together / wave_m, 0.0 if in_strips else window_n), most_n)
    sharers_a, sharers_b = together / wave_m, together / wave_n
    visits_a, visits_b = max(g.tiles_n / sharers_a, 1.0), max(g.tiles_m / sharers_b, 1.0)

    # Each strip, or band of windows, crosses the whole of one operand.
    band_m, band_n = max(window_m, wave_m * in_strips), g.tiles_n
    bands_a, bands_b = 0.0, min(np.ceil(g.tiles_m / band_m), visits_b) - 1
    if by_n:
        band_m, band_n = g.tiles_m, max(window_n, wave_n)
        bands_a, bands_b = min(np.ceil(g.tiles_n / band_n), visits_a) - 1, 0.0

    rows, columns = p.m / g.tiles_m, p.n / g.tiles_n
    panel_a, panel_b = rows * g.k * p.a.stored_bytes, columns * g.k * p.b.stored_bytes
    tile = rows * columns * (p.out_bytes if s.finish == Finish.NONE else ACCUMULATOR_BYTES)
    passes_at_once, row_blocks = min(g.tasks, s.cores) / together, np.ceil(g.rows / s.call_m)
    inputs = (p.m * p.a.stored_bytes + p.n * p.b.stored_bytes) * p.k
    footprint = p.batch * (inputs + p.out_bytes * p.m * p.n) + workspace_bytes
    wave_a, wave_b, wave_c = wave_m * panel_a, wave_n * panel_b, together * tile
    band = band_m * panel_a + band_n * panel_b + band_m * band_n * tile

    ever = evicted(p, q, footprint)
    in_task = min(
        evicted(p, q, q.wave_distance * passes_at_once * ((wave_a + wave_c) / row_blocks + wave_b)), ever
    )
    in_waves = min(evicted(p, q, q.wave_distance * passes_at_once * (wave_a + wave_b + wave_c)), ever)
    in_bands = min(evicted(p, q, passes_at_once * band), ever)
    if s.k_outermost:
        slab = evicted(p, q, inputs / g.flushes + tiles * tile)
        in_task, in_waves, in_bands = slab, min(in_waves, slab), min(in_bands, slab)
    # Cores drift apart over a long K, and then fetch again what they should have shared.
    drift = q.drift * in_waves

    # A padding pass leaves its operand in L2.
    fetches_a = max(p.cold * (s.pad_a == Padding.NONE), ever) + (g.tiles_n - visits_a) * drift
    fetches_a += (visits_a - 1 - bands_a) * in_waves + bands_a * in_bands
    fetches_b = max(p.cold * (s.pad_b == Padding.NONE), ever) + (g.tiles_m - visits_b) * drift
    fetches_b += (visits_b - 1 - bands_b) * in_waves + bands_b * in_bands
    fetches_b += visits_b * (row_blocks - 1) * in_task
    return Reuse(fetches_a, fetches_b, sharers_a, sharers_b, ever, in_task)

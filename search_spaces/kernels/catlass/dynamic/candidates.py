"""The candidates: every output tile, then each variant and padding that suits it, then its depth."""

from functools import partial
from itertools import product

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import Move
from search_spaces.kernels.catlass import space, splitk
from search_spaces.kernels.catlass.dynamic.stock import stock_tiling
from search_spaces.kernels.catlass.dynamic.stock_padding import LARGE_OUTPUT
from search_spaces.kernels.catlass.dynamic.variants import Serial, as_launched, deepest_l0_k
from search_spaces.kernels.catlass.padding import PAD_ALIGNMENT, needs_padding, nz_pass_fails
from search_spaces.kernels.catlass.streamk import cuts_a_wave
from search_spaces.moves import already_quick, with_quick_form
from search_spaces.problem import Problem
from search_spaces.schedule import Padding
from search_spaces.soc import Soc
from search_spaces.table import Table, round_up

_DEPTH_STEP = 64
_NEARLY_FULL = 0.8


def seeds(p: Problem, soc: Soc) -> Table:
    t = space.output_tiles(p, soc).set(serial=Serial.PER_TOKEN, pad_a=0, pad_b=0, pad_c=0)
    if p.dtype == "int8":
        return t
    stock = stock_tiling(p, soc)
    t = t.set(serial=Serial.PADDED, pad_a=stock["pad_a"], pad_b=stock["pad_b"])
    # A split of K fills the cores by itself, so it pays with tiles that load well, not ones that balance.
    rows, columns = (
        (side & (side - 1) == 0) | (side >= whole) for side, whole in ((t.l1_m, p.m), (t.l1_n, p.n))
    )
    split = splitk.with_ordinary_split(p, soc, t.take(rows & columns))
    large = t.l1_m * t.l1_n * ACCUMULATOR_BYTES >= _NEARLY_FULL * soc.l0c_bytes
    streamed = _streamed(p, t.take(rows & columns | large))
    return _completed(p, soc, Table.join([t, _split(split), streamed]))


def _split(t: Table) -> Table:
    return t.set(serial=Serial.SPLIT_K).take(t.split_k > 1)


def _streamed(p: Problem, t: Table) -> Table:
    return t.set(serial=Serial.STREAM_K).take(cuts_a_wave(p, t))


def _completed(p: Problem, soc: Soc, t: Table) -> Table:
    """Set `l0_k`. With nothing to pad, take the common variant, which launches no vector cores."""
    idle = (t.serial == Serial.PADDED) & (t.pad_a + t.pad_b + t.pad_c == 0)
    return t.set(serial=np.where(idle, Serial.COMMON, t.serial), l0_k=deepest_l0_k(p, soc, t))


@already_quick
def vary_variant(p: Problem, soc: Soc, t: Table) -> Table:
    """Give each output tile under every variant, and every padding, that can run it."""
    if p.dtype == "int8":
        return t
    row_of_tile = {tile: row for row, tile in enumerate(zip(t.l1_m.tolist(), t.l1_n.tolist(), strict=True))}
    plain = t.take(list(row_of_tile.values()))
    plain = plain.set(serial=Serial.PADDED, split_k=1, pad_a=0, pad_b=0, pad_c=0, cores=soc.cube_cores)
    plain = space.with_ordinary_depth(p, soc, plain)
    variants = [plain, _split(splitk.vary_split(p, soc, plain)), _streamed(p, plain)]
    if p.n % PAD_ALIGNMENT and p.m * p.n > LARGE_OUTPUT:
        variants += [plain.set(serial=serial, pad_c=1) for serial in (Serial.PADDED, Serial.STAGED_OUTPUT)]
    unpadded = Table.join(variants)
    options = product(*((0, Padding.NZ) if pads else (0,) for pads in _worth_padding(p)))
    parts = [unpadded.set(pad_a=pad_a, pad_b=pad_b) for pad_a, pad_b in options]

    depth = round_up(p.k, p.c0)
    if 2 * p.c0 * depth * p.in_bytes <= soc.l1_bytes:
        tiles = space.task_count(p, plain)
        fits = (tiles <= soc.cube_cores) & ((plain.l1_m + plain.l1_n) * (depth * p.in_bytes) <= soc.l1_bytes)
        parts.append(plain.set(serial=Serial.SMALL, l1_k=depth, cores=tiles).take(fits))
    return _completed(p, soc, Table.join(parts))


def _worth_padding(p: Problem) -> list[bool]:
    """Say if A, and B, can be padded, and has unaligned rows or rows so far apart that loads conflict."""
    p = as_launched(p)
    operands = zip(needs_padding(p), (p.a_stride, p.b_stride), nz_pass_fails(p), strict=True)
    return [(unaligned or stride % 16384 == 0) and not fails for unaligned, stride, fails in operands]


def _quick_depths(p: Problem, soc: Soc, t: Table) -> Table:
    if p.dtype == "int8":
        return space.quick_depths(p, soc, t)
    rows = t.take(t.serial != Serial.SMALL)
    rows = space.quick_depths(p, soc, rows, rows.serial == Serial.STREAM_K)
    return _completed(p, soc, rows.take((rows.l1_k % _DEPTH_STEP == 0) | (rows.l1_k >= p.k)))


@with_quick_form(_quick_depths)
def vary_depth(p: Problem, soc: Soc, t: Table) -> Table:
    if p.dtype == "int8":
        return space.vary_depth(p, soc, t)
    rows = t.take(t.serial != Serial.SMALL)
    deepest = np.minimum(space.depth_limits(p, soc, rows)[0], round_up(p.k, _DEPTH_STEP))
    rows, place = rows.spread(deepest // _DEPTH_STEP)
    rows = rows.set(l1_k=np.minimum((place + 1) * _DEPTH_STEP, round_up(p.k, p.c0)))
    return Table.join([t, _completed(p, soc, rows)]).distinct()


def _ordered(swizzles: Move, p: Problem, soc: Soc, t: Table) -> Table:
    """Vary cores and swizzle. A stream split keeps every core busy, so only the other variants try fewer."""
    if p.dtype == "int8":
        return space.vary_cores(p, soc, t)
    streams = t.serial == Serial.STREAM_K
    return swizzles(p, soc, Table.join([space.vary_cores(p, soc, t.take(~streams)), t.take(streams)]))


vary_order = with_quick_form(partial(_ordered, space.quick_swizzles))(partial(_ordered, space.vary_swizzle))

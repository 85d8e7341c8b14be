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
from search_spaces.kernels.catlass.padding import PAD_ALIGNMENT, needs_padding
from search_spaces.kernels.catlass.streamk import cuts_a_wave
from search_spaces.moves import with_quick_form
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
    """With nothing to pad, the common variant does the same without the vector cores."""
    idle = (t.serial == Serial.PADDED) & (t.pad_a + t.pad_b + t.pad_c == 0)
    return t.set(serial=np.where(idle, Serial.COMMON, t.serial), l0_k=deepest_l0_k(p, soc, t))


def vary_variant(p: Problem, soc: Soc, t: Table) -> Table:
    if p.dtype == "int8":
        return t
    plain = t.set(serial=Serial.PADDED, split_k=1, pad_a=0, pad_b=0, pad_c=0, cores=soc.cube_cores)
    plain = space.with_ordinary_depth(p, soc, plain).distinct()
    variants = [plain, _split(splitk.vary_split(p, soc, plain)), _streamed(p, plain)]
    if p.n % PAD_ALIGNMENT and p.m * p.n > LARGE_OUTPUT:
        variants += [plain.set(serial=serial, pad_c=1) for serial in (Serial.PADDED, Serial.STAGED_OUTPUT)]
    unpadded = Table.join(variants)
    options = product(*((0, Padding.NZ) if awkward else (0,) for awkward in _awkward_operands(p)))
    parts = [unpadded.set(pad_a=pad_a, pad_b=pad_b) for pad_a, pad_b in options]

    tiles = space.task_count(p, plain)
    small = plain.set(serial=Serial.SMALL, l1_k=round_up(p.k, p.c0), cores=tiles)
    return _completed(p, soc, Table.join([*parts, small.take(tiles <= soc.cube_cores)]))


def _awkward_operands(p: Problem) -> list[bool]:
    """Unaligned rows, or rows so far apart that their loads conflict."""
    p = as_launched(p)
    strides = p.a_stride, p.b_stride
    return [
        unaligned or stride % 16384 == 0 for unaligned, stride in zip(needs_padding(p), strides, strict=True)
    ]


def _quick_depths(p: Problem, soc: Soc, t: Table) -> Table:
    if p.dtype == "int8":
        return space.quick_depths(p, soc, t)
    rows = space.quick_depths(p, soc, t.take(t.serial != Serial.SMALL))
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

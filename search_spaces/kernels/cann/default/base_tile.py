"""MatMulV3's own choice of a base tile and its L1 steps."""

from typing import NamedTuple

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.kernels.cann.matmul_fields import KNOBS, Template
from search_spaces.kernels.cann.nd2nz import converted_to_nz, is_aligned
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Tiling, ceil_div, round_up

_FULL_TILE = 128 * 256
"""The accumulators that fill L0C."""
_BIAS_RESERVE_BYTES = 1024
_TUNED_CORES = 24
"""CANN applies its last adjustments only to chips with this many cores."""


class _Tile(NamedTuple):
    m: int
    n: int
    k_bytes: int = 128


def base_tiling(p: Problem, soc: Soc) -> Tiling:
    """Give the base template's tiling, with the whole output as one L2 window."""
    tile = _large_tile(p, soc)
    tiles = (round_up(p.m, 128) // tile.m) * (round_up(p.n, 256) // tile.n)
    if tiles < soc.cube_cores or min(p.m, p.n) < 256:
        tile = _within_l0c(p, _small_tile(p, soc, tile))
    step_a, step_b = _l1_steps(p, soc, tile)
    if soc.cube_cores == _TUNED_CORES and tile.m * tile.n == _FULL_TILE and tile.k_bytes == 128:
        tile = tile._replace(m=_rows_for_even_waves(p, soc, tile))
        if tile.m * tile.n == _FULL_TILE and _prefers_short_steps(p):
            step_a, step_b = (4 if step == 8 else step for step in (step_a, step_b))
    columns = min(tile.n, 256) if p.bias else tile.n
    return {knob.name: 1 for knob in KNOBS} | {
        "usedCoreNum": soc.cube_cores,
        "singleCoreM": tile.m,
        "singleCoreN": columns,
        "singleCoreK": p.k,
        "baseM": tile.m,
        "baseN": columns,
        "baseK": int(tile.k_bytes / p.in_bytes),
        "depthA1": 2 * step_a,
        "depthB1": 2 * step_b,
        "iterateOrder": 0,
        "stepKa": step_a,
        "stepKb": step_b,
        "dbL0A": 2,
        "dbL0B": 2,
        "l2IterateOrder": 0,
        "tilingEnable": int(Template.BASE),
    }


def _large_tile(p: Problem, soc: Soc) -> _Tile:
    """Choose between 128 × 256 and 256 × 128."""
    wide, tall = _Tile(128, 256), _Tile(256, 128)
    if p.trans_a == p.trans_b:
        return tall if p.trans_a else wide
    if p.format_b == "nz":
        return wide
    long_side = 256 * (soc.cube_cores // 2)
    if min(p.m, p.n) >= long_side:
        return min(wide, tall, key=lambda tile: ceil_div(p.m, tile.m) * p.n + ceil_div(p.n, tile.n) * p.m)
    return tall if p.m > p.n else wide


def _small_tile(p: Problem, soc: Soc, tile: _Tile) -> _Tile:
    """Shrink the tile to give more cores work. A side that is contiguous and aligned in memory stays wide."""
    aligned_a, aligned_b = is_aligned(p, p.a_stride), is_aligned(p, p.b_stride)
    fewer_rows = _share(p.m, soc, ceil_div(p.n, tile.n), 128)
    fewer_columns = _share(p.n, soc, ceil_div(p.m, tile.m), 256)
    if p.trans_a and p.trans_b:
        tile = tile._replace(n=fewer_columns)
        if aligned_a:
            return tile
        return _balanced(p, soc) if aligned_b else _spread(p, soc, tile, _Tile(128, 256))
    if not aligned_a and not aligned_b:
        return _balanced(p, soc)
    if p.trans_b:
        limits = (_Tile(64, 64, 512), _Tile(128, 128, 256), _Tile(128, 256, 128))
        return _least_loaded(p, soc, [_spread(p, soc, limit, limit) for limit in limits])
    if not aligned_a:
        return tile._replace(m=fewer_rows)
    if p.trans_a:
        return tile if aligned_b else tile._replace(n=fewer_columns)
    limits = (_Tile(128, 256, 128), _Tile(128, 128, 256), _Tile(64, 512, 64))
    tile = _least_loaded(p, soc, [t._replace(m=_share(p.m, soc, ceil_div(p.n, t.n), t.m)) for t in limits])
    return tile if aligned_b else _spread(p, soc, tile._replace(k_bytes=128), _Tile(128, 256))


def _share(side: int, soc: Soc, other_tiles: int, most: int) -> int:
    """Cut a side over the cores that the other side's tiles leave."""
    parts = max(soc.cube_cores // other_tiles, 1)
    return min(round_up(max(side // parts, 1), FRACTAL_ROWS), most)


def _spread(p: Problem, soc: Soc, tile: _Tile, limit: _Tile) -> _Tile:
    """Share out the side that has more tiles of the size `limit`."""
    tiles_m, tiles_n = ceil_div(p.m, limit.m), ceil_div(p.n, limit.n)
    if tiles_m < tiles_n:
        tile = tile._replace(n=_share(p.n, soc, tiles_m, limit.n))
    else:
        tile = tile._replace(m=_share(p.m, soc, tiles_n, limit.m))
    return tile._replace(
        m=round_up(min(p.m, tile.m), FRACTAL_ROWS), n=round_up(min(p.n, tile.n), FRACTAL_ROWS)
    )


def _least_loaded(p: Problem, soc: Soc, tiles: list[_Tile]) -> _Tile:
    """Pick the tile under which the busiest core loads least."""

    def rows_loaded(tile: _Tile) -> int:
        return (tile.m + tile.n) * ceil_div(ceil_div(p.m, tile.m) * ceil_div(p.n, tile.n), soc.cube_cores)

    return min(tiles, key=rows_loaded)


def _balanced(p: Problem, soc: Soc) -> _Tile:
    """Choose for operands that are converted to NZ first, so that any side may be cut."""
    cores = soc.cube_cores
    if p.m >= 128:
        parts = max(cores // ceil_div(p.m, 128), 1)
        return _Tile(128, min(round_up(ceil_div(p.n, parts), FRACTAL_ROWS), 256))
    rows = round_up(p.m, FRACTAL_ROWS)
    fits = soc.l0c_bytes // (ACCUMULATOR_BYTES * rows) // FRACTAL_ROWS * FRACTAL_ROWS
    wanted = max(round_up(p.n // cores, FRACTAL_ROWS), 128 if p.m >= 64 else 1024)
    columns = min(wanted, fits, 256 if p.bias else fits)
    if columns > 256 and ceil_div(p.n, columns) % cores < ceil_div(p.n, 256) % cores:
        columns = 256
    unit_bytes = int(FRACTAL_ROWS * p.in_bytes)
    k_bytes = min(soc.l0a_bytes // rows, soc.l0b_bytes // columns) // 2 // unit_bytes * unit_bytes
    return _Tile(rows, columns, k_bytes) if k_bytes else _Tile(128, 256)


def _within_l0c(p: Problem, tile: _Tile) -> _Tile:
    rows, columns = tile.m, tile.n
    if 128 < p.m < 256 and columns > 128:
        columns = 128
    elif 128 < p.n < 256 and rows > 128:
        rows = 128
    elif rows * columns > _FULL_TILE:
        rows, columns = (128 if 128 < side < 256 else side for side in (rows, columns))
    return tile._replace(m=min(rows, _FULL_TILE // columns), n=columns)


def _l1_steps(p: Problem, soc: Soc, tile: _Tile) -> tuple[int, int]:
    """Give each operand half of L1, in two buffers, and make one step a multiple of the other."""
    depth_a, depth_b = (soc.l1_bytes // 2 // (side * tile.k_bytes) for side in (tile.m, tile.n))
    if (depth_a * tile.m + depth_b * tile.n) * tile.k_bytes > soc.l1_bytes - _BIAS_RESERVE_BYTES * p.bias:
        depth_a, depth_b = (depth_a // 2, depth_b) if tile.m <= tile.n else (depth_a, depth_b // 2)
    steps = [_in_whole_lines(p, tile, max(depth // 2, 1)) for depth in (depth_a, depth_b)]
    least = min(steps)
    return steps[0] // least * least, steps[1] // least * least


def _in_whole_lines(p: Problem, tile: _Tile, step: int) -> int:
    """Lower a step until it copies a multiple of 512 bytes of a row, or else of 256."""
    copied = step * tile.k_bytes
    line = 512 if copied > 512 else 256
    if copied >= p.k * p.in_bytes or copied <= line or line % tile.k_bytes != 0:
        return step
    return copied // line * line // tile.k_bytes


def _rows_for_even_waves(p: Problem, soc: Soc, tile: _Tile) -> int:
    if p.trans_a:
        return tile.m
    tiles_m, tiles_n = ceil_div(p.m, tile.m), ceil_div(p.n, tile.n)
    if tiles_m * tiles_n < 4 * soc.cube_cores:
        tiles_m = round_up(tiles_m * tiles_n, soc.cube_cores) // tiles_n
    elif not 128 < p.m <= 672:
        return tile.m
    return round_up(ceil_div(p.m, tiles_m), FRACTAL_ROWS)


def _prefers_short_steps(p: Problem) -> bool:
    """Say whether the shape is in one of the regions where CANN halves a step of 8."""
    if p.out_dtype == "fp32" or any(converted_to_nz(p)) or p.m * p.n <= _FULL_TILE * _TUNED_CORES:
        return False
    if p.m % 16384 == 0 or p.n % 16384 == 0:
        return False
    middle = range(1280, 5121)
    return (
        (p.m % 256 == p.n % 256 == p.k % 256 == 0 and min(p.m, p.n) >= 768 and p.k.bit_count() > 1)
        or (10368 <= p.m <= 18000 and p.n in middle and p.k in middle)
        or (13788 <= p.k <= 19304 and p.m in middle and p.n in middle)
        or (320_000 <= p.m <= 380_000 and 960 <= p.n <= 3500 and 1280 <= p.k <= 3328)
    )

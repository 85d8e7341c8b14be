"""When MatMulV3 leaves its base template, and how it then tiles. The thresholds are CANN's own.

A bank row cannot name the two newer forms of the single-core split, and the plain form stands in for them.
Left out are the split with A resident, and narrow cases at K = 1536 and at N = K = 512.
"""

from collections.abc import Iterator

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.kernels.cann.matmul_fields import SPLIT_TILE, Template, split_base_k
from search_spaces.kernels.cann.nd2nz import COPIED_DIRECTLY, converted_to_nz, is_aligned
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Tiling, ceil_div, round_up

_LONG_K = 27392
_KEPT_SIDE = 3 * SPLIT_TILE
"""A split keeps three by three base tiles of one operand in L1."""
_ALIGNED_OUTPUT, _VECTOR_OUTPUT = 1000, 2000


def special_tilings(p: Problem, soc: Soc, base: Tiling, *, overflows_l2: bool) -> Iterator[Tiling]:
    """Give the templates whose conditions the problem meets, in the order in which CANN tries them.

    `overflows_l2` says that the problem needs L2 windows and CANN found none. The source would also split a
    large problem that needs none, but the timings and profiles of released versions show the base template.
    """
    if p.format_a == p.format_b == "nz":
        return
    if _is_bound_by_write_out(p, soc):
        yield _b_resident_with_aligned_output(p, soc, base)
    if _suits_a_resident(p, soc):
        yield _a_resident(p, base)
    if _suits_b_resident(p):
        yield _b_resident(p, soc, base)
    if _suits_single_core_split(p, soc, overflows_l2) and (tiling := _single_core_split(p, soc, base)):
        yield tiling
    if _suits_deterministic_split(p, soc):
        yield _deterministic_split(p, soc, base)


def _is_bound_by_write_out(p: Problem, soc: Soc) -> bool:
    row_bytes = p.n * p.out_bytes
    ragged_rows = p.n < 256 and row_bytes % 256 != 0 and 256 % row_bytes != 0
    if not ragged_rows or p.k > 256 or p.m < 512 * soc.cube_cores or max(p.n, p.k) < p.c0:
        return False
    return p.out_dtype == "fp32" or (not p.trans_a and (is_aligned(p, p.k) or p.k * p.in_bytes < 256))


def _b_resident_with_aligned_output(p: Problem, soc: Soc, base: Tiling) -> Tiling:
    columns = round_up(p.n, FRACTAL_ROWS)
    rows = min(soc.l0c_bytes // (columns * ACCUMULATOR_BYTES), (soc.ub_bytes // 256 - 1) // p.out_bytes)
    rows = rows // 128 * 128
    depth = int(min(soc.l0a_bytes // rows, soc.l0b_bytes // columns) / (2 * p.in_bytes)) // 16 * 16
    step_b = ceil_div(p.k, depth)
    depth_a = min((int(soc.l1_bytes / p.in_bytes) - step_b * columns * depth) // (rows * depth), step_b, 8)
    by_vector_cores = p.dtype == "fp32" and p.k % p.c0 == 0 and p.n <= 192 and not p.trans_a
    return base | {
        **dict.fromkeys(("singleCoreM", "baseM"), rows),
        **dict.fromkeys(("singleCoreN", "baseN"), columns),
        "baseK": depth,
        "depthA1": depth_a,
        "depthB1": step_b,
        "stepKa": 4 if depth_a == 8 else depth_a,
        "stepKb": step_b,
        "l2MTileBlock": ceil_div(p.m, rows),
        "l2IterateOrder": 1,
        "tilingEnable": Template.B_RESIDENT + (_VECTOR_OUTPUT if by_vector_cores else _ALIGNED_OUTPUT),
    }


def _suits_a_resident(p: Problem, soc: Soc) -> bool:
    if p.dtype != "fp32" or p.trans_a or not p.trans_b or (_is_tiny_fp32(p) and p.m >= 8):
        return False
    fits = (p.k + 2 * 256) * FRACTAL_ROWS * p.in_bytes < soc.l1_bytes
    return fits and p.m <= 16 < p.n <= 16 * soc.cube_cores and p.k >= 4096 and p.k % 128 == 0


def _a_resident(p: Problem, base: Tiling) -> Tiling:
    return base | {
        **dict.fromkeys(("singleCoreM", "singleCoreN", "baseM", "baseN"), FRACTAL_ROWS),
        **dict.fromkeys(("depthA1", "stepKa"), ceil_div(p.k, 256)),
        "baseK": 256,
        "depthB1": 2,
        "stepKb": 1,
        "dbL0C": 2,
        "l2NTileBlock": ceil_div(p.n, FRACTAL_ROWS),
        "l2IterateOrder": 1,
        "tilingEnable": int(Template.A_RESIDENT),
    }


def _suits_b_resident(p: Problem) -> bool:
    # CANN looks N up in elements, although the list is one of bytes.
    direct = p.n in COPIED_DIRECTLY and (not p.trans_b or p.k * p.in_bytes in COPIED_DIRECTLY)
    return p.k <= 256 and p.m > 16 * max(p.k, p.n) and direct and not converted_to_nz(p)[1]


def _b_resident(p: Problem, soc: Soc, base: Tiling) -> Tiling:
    rows, columns = base["baseM"], min(p.n, base["baseN"])
    step_n, step_k = ceil_div(p.n, columns), ceil_div(p.k, base["baseK"])
    row_bytes = step_k * base["baseK"] * p.in_bytes
    while rows > FRACTAL_ROWS and (2 * rows + step_n * columns) * row_bytes > soc.l1_bytes:
        rows //= 2
    return base | {
        "singleCoreM": 2 * rows,
        "singleCoreN": p.n,
        "baseM": rows,
        "baseN": columns,
        "depthA1": 2 * step_k,
        "depthB1": step_n * step_k,
        "stepN": step_n,
        **dict.fromkeys(("stepKa", "stepKb"), step_k),
        "dbL0C": 2 if 2 * rows * columns * ACCUMULATOR_BYTES <= soc.l0c_bytes else 1,
        "l2MTileBlock": ceil_div(p.m, 2 * rows),
        "l2IterateOrder": 1,
        "tilingEnable": int(Template.B_RESIDENT),
    }


def _suits_single_core_split(p: Problem, soc: Soc, overflows_l2: bool) -> bool:
    large = min(p.m, p.k) >= _KEPT_SIDE and p.n >= 1024 and p.m * p.k >= 5 * _KEPT_SIDE**2
    if p.k >= _LONG_K or (large and p.m * p.n >= 1024 * _KEPT_SIDE * soc.cube_cores and overflows_l2):
        return True
    # The rest are strides whose rows all fall on the same memory banks.
    if p.trans_a and not p.trans_b and p.k >= 11000 and is_aligned(p, p.n):
        return (p.m % 8192 == 0 and p.n >= 6144) or (p.n % 8192 == 0 and p.m >= 6144)
    plain = p.trans_b and not p.trans_a and p.dtype != "fp32" and p.format_a == p.format_b == "nd"
    middling = min(p.m, p.n) >= 1280 and max(p.m, p.n) <= 8192
    return plain and middling and p.k % 16384 == 0 and soc.cube_cores == 24


def _split_tiling(p: Problem, base: Tiling, kind: int, step_m: int, step_n: int, step_k: int) -> Tiling:
    return base | {
        "singleCoreK": step_k * split_base_k(p),
        **dict.fromkeys(("baseM", "baseN"), SPLIT_TILE),
        "baseK": split_base_k(p),
        "depthA1": max(step_m, 2) * step_k,
        "depthB1": max(step_n, 2) * step_k,
        "stepM": step_m,
        "stepN": step_n,
        "iterateOrder": int(step_n == 1),
        **dict.fromkeys(("stepKa", "stepKb"), step_k),
        "dbL0C": 2,
        "tilingEnable": int(kind),
    }


def _single_core_split(p: Problem, soc: Soc, base: Tiling) -> Tiling | None:
    """Give None where the blocks come out too narrow or too uneven, so that CANN goes on."""
    step_m, step_k = 3, 3
    if not p.bias and min(p.m, p.n) < _KEPT_SIDE:
        step_m, step_k = 1, 4
    elif not p.bias and ceil_div(p.m, _KEPT_SIDE) * ceil_div(p.n, 3072) < soc.cube_cores:
        step_m, step_k = 2, 4
    rows, columns = _single_core_block(p, soc, ceil_div(p.m, step_m * SPLIT_TILE))
    balance = p.m * p.n / (rows * columns * soc.cube_cores)
    if columns < 512 or balance < 0.7:
        return None
    if is_aligned(p, p.n) and 896 <= p.n <= 2048 and (columns <= 640 or balance < 0.85):
        return None
    if 256 < rows <= _KEPT_SIDE and (p.dtype != "fp32" or is_aligned(p, p.n)):
        step_m, step_k = 3, 3
    return _split_tiling(p, base, Template.SINGLE_CORE_SPLIT, step_m, 1, step_k) | {
        "usedCoreNum": min(ceil_div(p.m, rows) * ceil_div(p.n, columns), soc.cube_cores),
        "singleCoreM": rows,
        "singleCoreN": columns,
    }


def _single_core_block(p: Problem, soc: Soc, row_blocks: int) -> tuple[int, int]:
    """Cut the output into a block for each core, of about 3,072 columns where that uses all cores."""
    cores = soc.cube_cores
    divisors = [parts for parts in range(1, cores + 1) if cores % parts == 0]

    def block(parts_n: int) -> tuple[int, int]:
        rows = round_up(ceil_div(p.m, max(cores // parts_n, 1)), p.c0 * (8 if p.trans_a else 1))
        return min(rows, p.m), min(round_up(ceil_div(p.n, parts_n), 8 * p.c0), p.n)

    def count(sides: tuple[int, int]) -> int:
        return ceil_div(p.m, sides[0]) * ceil_div(p.n, sides[1])

    wanted = ceil_div(p.n, 3072)
    whole_waves = cores * (wanted // cores + (wanted % cores > cores // 2))
    parts_n = next((parts for parts in divisors if parts >= wanted), whole_waves)
    if row_blocks * parts_n >= cores:
        if count(block(parts_n)) >= cores:
            return block(parts_n)
        row_blocks = max(cores // parts_n, 1)
    tried = []
    for parts_n in (parts for parts in divisors if parts >= cores // row_blocks):
        tried.append(block(parts_n))
        if count(tried[-1]) >= cores or tried[-1][1] < 1024:
            break
    return max(tried, key=count) if p.n >= 1024 else (1, 1)


def _is_tiny_fp32(p: Problem) -> bool:
    return p.dtype == "fp32" and max(p.m, p.n) <= 64 and p.k >= 6144


def _suits_deterministic_split(p: Problem, soc: Soc) -> bool:
    tiles_m, tiles_n = ceil_div(p.m, SPLIT_TILE), ceil_div(p.n, SPLIT_TILE)
    few_tiles = tiles_m * tiles_n < soc.cube_cores // 2 and p.k >= _KEPT_SIDE * soc.cube_cores
    if (few_tiles and (p.trans_a or not p.trans_b)) or _is_tiny_fp32(p):
        return True
    if p.trans_a and not p.trans_b and max(p.m, p.n) <= 256 and 1000 <= p.k <= 4608:
        return True
    slow_loads = p.dtype == "fp32" and not (is_aligned(p, p.a_stride) and is_aligned(p, p.b_stride))
    even = min(tiles_m, tiles_n) >= 4 and tiles_m * tiles_n > 0.8 * round_up(
        tiles_m * tiles_n, soc.cube_cores
    )
    return p.k >= _LONG_K and (is_aligned(p, p.n) or slow_loads or not even)


def _deterministic_split(p: Problem, soc: Soc, base: Tiling) -> Tiling:
    ragged_output = min(p.m, p.n) > 128 and p.n % 16 != 0
    kind = Template.DETERMINISTIC_SPLIT + _VECTOR_OUTPUT * ragged_output
    if _keeps_b(p):
        tiling = _split_tiling(p, base, kind, 1, 3, 3)
        tiling |= {"singleCoreM": _walked_side(soc, p.m, p.n), "singleCoreN": _KEPT_SIDE}
    else:
        tiling = _split_tiling(p, base, kind, 3, 1, 3)
        tiling |= {"singleCoreM": _KEPT_SIDE, "singleCoreN": _walked_side(soc, p.n, p.m)}
    cores = ceil_div(p.k, tiling["singleCoreK"])
    if _is_tiny_fp32(p):
        cores = 8 + (p.k - 6144) // 1024 + ceil_div(p.m, 16) + ceil_div(p.n, 16)
    return tiling | {"usedCoreNum": min(cores, soc.cube_cores)}


def _keeps_b(p: Problem) -> bool:
    if p.m <= p.n or p.m < 128 or p.n % p.c0 != 0 or (p.m >= 2048 and p.n == 16):
        return False
    return is_aligned(p, p.m) or not (is_aligned(p, p.n) or p.n * p.in_bytes <= 256)


def _walked_side(soc: Soc, side: int, kept_side: int) -> int:
    """Cut the side that a core walks, so that all cores' operands and partial sums fill 70% of L2."""
    kept, slice_bytes = min(kept_side, _KEPT_SIDE), 3 * 256
    room_bytes = soc.l2_bytes * 7 // 10 // soc.cube_cores - kept * slice_bytes
    most = room_bytes // (slice_bytes + kept * ACCUMULATOR_BYTES)
    if side <= most:
        return side
    return round_up(ceil_div(side, ceil_div(side, round_up(most, SPLIT_TILE))), SPLIT_TILE)

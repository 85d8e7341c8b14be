"""The examples' own heuristic. Its last step takes the first variant whose conditions hold."""

from functools import lru_cache

from search_spaces.kernels.catlass import space
from search_spaces.kernels.catlass.dynamic.stock_padding import (
    L2_BYTES,
    LARGE_OUTPUT,
    loaded_elements,
    with_padding,
)
from search_spaces.kernels.catlass.dynamic.stock_tile import TALL, WIDE, stock_tile
from search_spaces.kernels.catlass.dynamic.variants import Serial, as_launched, deepest_l0_k
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Table, Tiling, ceil_div


def stock_tiling(p: Problem, soc: Soc) -> Tiling:
    return dict(_chosen(p, soc))


@lru_cache(1)
def _chosen(p: Problem, soc: Soc) -> Tiling:
    """Keep the last choice, which both the search and its seeds ask for."""
    tile = _tile(*stock_tile(p, soc))
    if p.dtype == "int8":
        t = tile | {"serial": Serial.PER_TOKEN, "cores": min(_tiles(p, tile), soc.cube_cores)}
    else:
        t = _variant(as_launched(p), tile, soc.cube_cores)
    return {
        **{name: t[name] for name in ("l1_m", "l1_n", "l1_k")},
        "l0_m": t["l1_m"],
        "l0_n": t["l1_n"],
        "l0_k": int(deepest_l0_k(p, soc, Table(t))[0]),
        "swizzle_offset": space.STOCK_OFFSET,
        "swizzle_direction": space.stock_direction(p),
        **{name: int(t.get(name, 0)) for name in ("split_k", "cores", "serial", "pad_a", "pad_b", "pad_c")},
    }


def _tile(l1_m: int, l1_n: int, l1_k: int = 256) -> Tiling:
    return {"l1_m": l1_m, "l1_n": l1_n, "l1_k": l1_k, "split_k": 1}


def _tiles(p: Problem, t: Tiling) -> int:
    return ceil_div(p.m, t["l1_m"]) * ceil_div(p.n, t["l1_n"])


def _variant(p: Problem, tile: Tiling, cores: int) -> Tiling:
    t = with_padding(p, tile, cores)
    padded = t["pad_a"] or t["pad_b"] or t["pad_c"]
    if not padded and _tiles(p, t) <= cores and p.k <= t["l1_k"]:
        return t | {"serial": Serial.SMALL}

    large = _tile(*TALL) if p.trans_a and (p.trans_b or p.m > p.n) else _tile(*WIDE)
    tiles = _tiles(p, large)
    if (tiles <= cores // 2 and p.k > 5120) or (tiles <= 2 and p.k > 1024):
        most = cores if p.k >= 12288 else 16 if p.k > 4096 else 8 if p.k > 2048 else 4
        # On one core the example would ask for no slice at all.
        slices = max(min(cores // tiles, most), 1)
        return with_padding(p, large | {"split_k": slices}, cores) | {"serial": Serial.SPLIT_K}
    if cores < tiles < 8 * cores and 0 < tiles % cores < 0.8 * cores and p.k > 3072:
        return with_padding(p, large, cores) | {"serial": Serial.STREAM_K, "cores": cores}
    if _stages_output(p):
        return t | _tile(*WIDE) | {"serial": Serial.STAGED_OUTPUT, "pad_c": 1}
    return t | {"serial": Serial.PADDED if padded else Serial.COMMON}


def _stages_output(p: Problem) -> bool:
    """An unaligned output that is too large for L2, and that is much of all the traffic."""
    inputs, outputs = loaded_elements(p, *WIDE), p.m * p.n
    unaligned = outputs > LARGE_OUTPUT and p.n > 256 and p.n % 256 != 0
    return unaligned and 2 * (inputs + outputs) >= L2_BYTES and inputs < 16 * outputs

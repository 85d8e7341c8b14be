"""The second step of example 102's heuristic: which operands to pad, by its own fitted bandwidths."""

from dataclasses import dataclass

from search_spaces.kernels.catlass.padding import STRIDE_LIMIT, nz_pass_fails
from search_spaces.problem import Problem
from search_spaces.schedule import Padding
from search_spaces.table import Tiling, ceil_div, round_up

L2_BYTES = 192 << 20
"""The example takes every chip's L2 to be this large."""
LARGE_OUTPUT = 2048 * 2048
_PEAK_GB_S = 80
_GB_S_BY_WIDTH = (
    0.1,
    0.312849910814454512664184,
    -2.146456956750821074703e-3,
    7.301215580838747961e-6,
    -6.738536427145036e-9,
    -1.2456944162142e-11,
    2.0146121020e-14,
)
_GAIN_BY_STRIDE = {256: 100 / 30, 128: 80 / 30, 64: 50 / 30, 16: 40 / 30, 1: 1}
# For a width that is a multiple of the key: the rows that reach full speed, and the share below that.
_SHARE_BY_ROWS = {
    256: (16, (0.016102868630357251855667, 0.113578920178116271610946, -0.003332381309698882569659)),
    32: (32, (0.035130178145161221336945, 0.045309519479127147167929, -0.000298086120946179481978)),
    1: (64, (0.0039426417599043896, 0.0389632595960736905, -0.000469676727179688081, 1.80918057335034587e-6)),
}


def _polynomial(coefficients: tuple[float, ...], x: int) -> float:
    return sum(coefficient * x**power for power, coefficient in enumerate(coefficients))


def _load_gb_s(rows: int, width: int, stride: int) -> float:
    rate = 60 if width == stride <= 128 and width % 16 == 0 else _polynomial(_GB_S_BY_WIDTH, width)
    gain = next(gain for unit, gain in _GAIN_BY_STRIDE.items() if stride % unit == 0)
    rate = min(gain * (1 if stride >= STRIDE_LIMIT else rate), _PEAK_GB_S)
    enough, share = next(curve for unit, curve in _SHARE_BY_ROWS.items() if width % unit == 0)
    return rate * _polynomial(share, rows) if rows < enough else rate


@dataclass(frozen=True)
class _Operand:
    direct_us: float
    padded_us: float
    must_pad: bool
    padding_cores: int


def _operand(side: int, tile: int, k: int, k_contiguous: bool, t: Tiling, tasks: int, cores: int) -> _Operand:
    outer, inner = (side, k) if k_contiguous else (k, side)
    rows, width = (min(side, tile), min(k, t["l1_k"]))[:: 1 if k_contiguous else -1]
    rate, tiles, busy = _load_gb_s(rows, width, inner), ceil_div(side, tile), min(tasks, cores)
    if tiles <= 2 and tiles < busy // 2 and k <= t["l1_k"]:
        rate *= 1.5 / (busy // tiles)
    cube_kb = 2 * ceil_div(tasks, cores) * min(side, tile) * ceil_div(k, t["split_k"]) / 1000

    job_rows, job_width = min(outer, 16), round_up(inner // ceil_div(inner, 1536), 16)
    jobs = ceil_div(outer, job_rows) * ceil_div(inner, job_width)
    vector_kb = 2 * job_rows * job_width * ceil_div(jobs, 2 * cores) / 1000
    vector_gb_s = 10 if 2 * side * k > L2_BYTES else 30

    narrow = inner < 32 and inner % 16 != 0 and outer > 512
    conflicting = inner > 8192 and inner % 8192 == 0 and outer >= 2048
    return _Operand(
        direct_us=cube_kb / rate,
        padded_us=cube_kb / (_PEAK_GB_S * min(rows / 16, 1)) + vector_kb / vector_gb_s,
        must_pad=narrow or conflicting,
        padding_cores=min(ceil_div(jobs, 2), cores) if inner > 192 else 0,
    )


def loaded_elements(p: Problem, l1_m: int, l1_n: int) -> int:
    return p.k * (p.m * ceil_div(p.n, l1_n) + p.n * ceil_div(p.m, l1_m))


def with_padding(p: Problem, t: Tiling, cores: int) -> Tiling:
    """Adds the three padding tags, and the cores that the tiles and the padding can keep busy."""
    tasks = ceil_div(p.m, t["l1_m"]) * ceil_div(p.n, t["l1_n"]) * t["split_k"]
    busy = min(tasks, cores)
    a = _operand(p.m, t["l1_m"], p.k, not p.trans_a, t, tasks, cores)
    b = _operand(p.n, t["l1_n"], p.k, p.trans_b, t, tasks, cores)
    launch_us = 1 if t["split_k"] > 1 else 1 + 7 * busy / cores
    cost_us = {
        (False, False): a.direct_us + b.direct_us,
        (False, True): a.direct_us + b.padded_us + launch_us,
        (True, False): a.padded_us + b.direct_us + launch_us,
        (True, True): a.padded_us + b.padded_us + launch_us + 2,
    }
    pad_a, pad_b = min(cost_us, key=cost_us.__getitem__)
    # The example pads these too, and then gives wrong numbers.
    a_fails, b_fails = nz_pass_fails(p)
    pad_a, pad_b = (pad_a or a.must_pad) and not a_fails, (pad_b or b.must_pad) and not b_fails
    cached = 2 * (loaded_elements(p, t["l1_m"], t["l1_n"]) + p.m * p.n) < L2_BYTES
    return t | {
        "pad_a": pad_a * Padding.NZ,
        "pad_b": pad_b * Padding.NZ,
        "pad_c": int(p.m * p.n > LARGE_OUTPUT and p.n > 256 and p.n % 128 != 0 and cached),
        "cores": max(busy, pad_a * a.padding_cores, pad_b * b.padding_cores),
    }

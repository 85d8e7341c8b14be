"""The tiling that MatMulV3 chooses by itself on A2 and A3, worked out from its open source (ops-nn).

CANN takes a base tile (`base_tile`), cuts the output into L2 windows (`l2_windows`), and then tries its
other kernel templates in turn (`templates`). Three things cannot be followed, and make the result a stand-in:
closed code may send the call to MatMulV2, closed code tiles a short M with a transposed B, and some
templates cannot be written as a bank row.
"""

from functools import lru_cache

from search_spaces.kernel import EstimatedStock
from search_spaces.kernels.cann.default.base_tile import base_tiling
from search_spaces.kernels.cann.default.l2_windows import four_row_windows, l2_budget_bytes, windows_that_fit
from search_spaces.kernels.cann.default.templates import special_tilings
from search_spaces.kernels.cann.matmul_rules import RULES
from search_spaces.kernels.cann.nd2nz import converted_to_nz
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import ScalarTable


@lru_cache(4096)
def default_tiling(p: Problem, soc: Soc) -> EstimatedStock:
    """Give the first of CANN's choices that is a legal bank row. The result is shared: do not change it."""
    base = base_tiling(p, soc)
    windows = windows_that_fit(p, soc, base)
    overflows_l2 = windows is None and p.least_bytes > l2_budget_bytes(soc)
    uncertain = not _is_chosen_in_the_open(p)
    for tiling in special_tilings(p, soc, base, overflows_l2=overflows_l2):
        row = ScalarTable(tiling)
        if tiling["stepKa"] > 0 and all(rule.holds(p, soc, row) for rule in RULES):
            return EstimatedStock(tiling, uncertain)
        uncertain = True
    return EstimatedStock(base | (windows or four_row_windows(p, soc, base)), uncertain)


def is_tiled_by_closed_code(p: Problem) -> bool:
    """Say whether MatMulV3 takes the shape for decoding, and does not use its open tiler."""
    plain = p.dtype in ("fp16", "bf16") and p.out_dtype == p.dtype and p.format_a == p.format_b == "nd"
    return plain and p.m <= 128 and p.trans_b and not (p.trans_a or p.bias or any(converted_to_nz(p)))


def _is_chosen_in_the_open(p: Problem) -> bool:
    """Say whether an open rule sends the call to MatMulV3, and to a template that is followed here."""
    return p.dtype == "fp32" and p.format_b == "nz" and p.format_a == "nd"

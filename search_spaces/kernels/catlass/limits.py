"""Limits on a problem that several CATLASS kernels share. Each function gives its reason, or None."""

from search_spaces import dtypes
from search_spaces.problem import Problem

GROUP_BIAS = "its loop over the groups has no bias, so pass the block each group's"
"""No limit, but an adaptation that several grouped kernels need."""


def scales(p: Problem, *taken: str) -> str | None:
    """Refuse a problem whose `quant` is not one of those taken."""
    return None if p.quant in taken else f"needs quant={' or '.join(taken)}"


def storage(p: Problem) -> str | None:
    """Refuse operands that end inside a byte or a fractal. `header_templates/storage.h.j2` does the same."""
    for dtype, row in ((p.dtype, p.a_stride), (p.weight_dtype, p.b_stride)):
        if dtypes.BITS[dtype] < 8 and row % 2 != 0:
            return f"{dtype} rows must be whole bytes: an even number of elements"
    # One group's B follows the last with no room for padding, and narrow weights are read by the fractal.
    if p.format_b == "nz" and (p.groups > 1 or p.weight_dtype != p.dtype):
        rows, c0 = p.n if p.trans_b else p.k, dtypes.c0(p.weight_dtype)
        if p.b_stride % c0 != 0 or rows % dtypes.FRACTAL_ROWS != 0:
            return f"an NZ B must be whole fractals, of {dtypes.FRACTAL_ROWS} × {c0}"
    return None

"""Whether MatMulV3's vector cores first rewrite A, and B, as NZ. The call decides, and no bank row can."""

from search_spaces.kernels.tcube.fields import LONGEST_ROW
from search_spaces.problem import Problem

COPIED_DIRECTLY = (32, 64, 96, 128, 160, 192, 224, 256, 384)
"""Bytes in a row that the cube copies by itself, although they are no multiple of 256."""
_CACHE_LINE_BYTES = 512
_MANY_ROWS = 8192
_CONFLICTING_STRIDE = 16384


def converted_to_nz(p: Problem) -> tuple[bool, bool]:
    """Say whether A, and B, are converted on every chip and in every mode."""

    def converted(layout: str, row: int) -> bool:
        return layout == "nd" and ((p.dtype != "fp32" and _is_awkward(p, row)) or row > LONGEST_ROW)

    conflicts = _b_rows_conflict(p) and not p.trans_b and p.m > 4096
    return converted(p.format_a, p.a_stride), converted(p.format_b, p.b_stride) or conflicts


def maybe_converted_to_nz(p: Problem) -> tuple[bool, bool]:
    """Add fp32 that is tall or runs in HF32 mode, which a bank key omits, and what only 24 cores convert."""

    def converted(layout: str, row: int, rows: int) -> bool:
        large = row * p.in_bytes >= _CACHE_LINE_BYTES or rows > _MANY_ROWS
        return layout == "nd" and _is_awkward(p, row) and large

    a, b = converted_to_nz(p)
    a = a or converted(p.format_a, p.a_stride, p.k if p.trans_a else p.m)
    b = b or converted(p.format_b, p.b_stride, p.n if p.trans_b else p.k)
    return a, b or _b_rows_conflict(p)


def is_aligned(p: Problem, row: int) -> bool:
    """Say whether a row of that many input elements is a multiple of 256 bytes."""
    return row * p.in_bytes % 256 == 0


def _is_awkward(p: Problem, row: int) -> bool:
    return not is_aligned(p, row) and row * p.in_bytes not in COPIED_DIRECTLY


def _b_rows_conflict(p: Problem) -> bool:
    """Say whether B's rows all fall on the same memory banks, and a long M reads them many times."""
    if p.dtype == "fp32" or p.format_b != "nd" or p.m < 4096:
        return False
    if p.trans_b:
        return not p.trans_a and p.k == _CONFLICTING_STRIDE and p.m <= 4480 and p.n >= 7168
    return p.n % _CONFLICTING_STRIDE == 0 and p.k >= 6656

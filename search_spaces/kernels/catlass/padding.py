"""The passes that copy an unaligned operand before the cube reads it, and where they give wrong numbers."""

from math import lcm

from search_spaces.dtypes import FRACTAL_ROWS
from search_spaces.problem import Problem
from search_spaces.table import Tiling, round_up

STRIDE_LIMIT = 65536
PAD_ALIGNMENT = 256
_MANY_ROWS = 1024
_SHORT_ROW = 96


def needs_padding(p: Problem) -> tuple[bool, bool]:
    """Whether the examples' host code pads A, and B."""

    def unaligned(layout: str, stride: int) -> bool:
        return layout == "nd" and (stride >= STRIDE_LIMIT or stride % PAD_ALIGNMENT != 0)

    return unaligned(p.format_a, p.a_stride), unaligned(p.format_b, p.b_stride)


def nz_bytes(p: Problem, elements: int, stride: int) -> int:
    """The size of an operand once it is padded to whole fractals."""
    return int(round_up(elements // stride, FRACTAL_ROWS) * round_up(stride, p.c0) * p.in_bytes)


def nz_pass_fails(p: Problem) -> tuple[bool, bool]:
    """Say whether padding A, and B, to NZ would compile and then give wrong numbers.

    The pass calls `AscendC::Copy`, which emits nothing for 8-bit types. For many short rows it transposes
    with `TransDataTo5HD`, which emits nothing for bf16.
    """

    def fails(rows: int, length: int) -> bool:
        if p.dtype != "bf16":
            return p.in_bytes < 2
        short = any(length % step == 0 and length < step * _SHORT_ROW for step in (1, 2, 4))
        return rows > _MANY_ROWS and length % 16 != 0 and short

    return fails(p.k if p.trans_a else p.m, p.a_stride), fails(p.n if p.trans_b else p.k, p.b_stride)


def padding_chunks(p: Problem, tiling: Tiling) -> dict[str, int]:
    """Give example 42's chunk for A and for B."""
    m, n, k = (tiling[f"l1_{axis}"] for axis in "mnk")
    return {
        "A": _chunk(m, k) if p.trans_a else _chunk(k, m),
        "B": _chunk(k, n) if p.trans_b else _chunk(n, k),
    }


def _chunk(row_side: int, other_side: int) -> int:
    """Give how many elements example 42's padding may copy at once, for a tile with these sides.

    The copy holds its length in 16 bits, and a chunk that ends inside a tile is laid out wrongly.
    `row_side` is the tile's side along the stored rows.
    """
    unit = lcm(row_side, other_side)
    if unit >= STRIDE_LIMIT:
        unit = row_side
    return (STRIDE_LIMIT - 1) // unit * unit

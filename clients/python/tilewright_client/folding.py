"""The problem that the NPU runs for a `torch.matmul`, from its operands' shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

FLOAT_TYPES = {
    **dict.fromkeys(("fp16", "float16", "half"), "fp16"),
    **dict.fromkeys(("bf16", "bfloat16"), "bf16"),
    **dict.fromkeys(("fp32", "float32", "float"), "fp32"),
}


@dataclass(frozen=True)
class Folded:
    """One launch of a matmul operator, and the shape that PyTorch gives its result."""

    m: int
    n: int
    k: int
    batch: int
    dtype: str
    trans_a: bool
    trans_b: bool
    out_shape: tuple[int, ...]

    def fields(self) -> dict[str, Any]:
        """The problem's fields by name, as a lookup takes them."""
        return {name: value for name, value in vars(self).items() if name != "out_shape"}


def fold_matmul(
    a_shape: Sequence[int],
    b_shape: Sequence[int],
    dtype: object = "fp16",
    *,
    trans_a: bool = False,
    trans_b: bool = False,
    legacy: bool = False,
) -> Folded:
    """What `torch.matmul(a, b)` becomes on the NPU. Raises ValueError for a call that torch_npu refuses.

    The shapes are `a.shape` and `b.shape`. `trans_b` says that `b` is a transposed view, such as
    `weight.t()`, and `trans_a` likewise. `legacy` follows torch_npu's `acl_op` path in place of aclnn.
    """
    a, b, name = tuple(a_shape), tuple(b_shape), _float_type(dtype)
    m, n, k, out_shape = product_sides(a, b)
    batch = math.prod(out_shape) // (m * n)
    trans_a, trans_b = trans_a and len(a) > 1, trans_b and len(b) > 1
    if len(b) <= 2:
        # Folding a batch into M needs contiguous rows, so a transposed A is copied first.
        copied = len(a) > 2 and (legacy or batch > 1)
        return Folded(batch * m, n, k, 1, name, trans_a and not copied, trans_b, out_shape)
    if not legacy:
        return Folded(m, n, k, batch, name, trans_a, trans_b, out_shape)
    if len(a) <= 2:
        # It computes the transposed product, so that B's batch can fold.
        return Folded(batch * n, m, k, 1, name, False, len(a) == 2 and not trans_a, out_shape)
    # Both operands are expanded into contiguous copies.
    return Folded(m, n, k, batch, name, False, False, out_shape)


def product_sides(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, int, int, tuple[int, ...]]:
    """M, N and K of each matrix product, and the shape of the whole result."""
    if not a or not b or min(*a, *b) < 1:
        raise ValueError(f"shapes {a} and {b}: each needs a dimension, and none may be empty")
    rows, k = a[-2:-1], a[-1]
    b_k, columns = (b[-2], b[-1:]) if len(b) > 1 else (b[0], ())
    if k != b_k:
        raise ValueError(f"shapes {a} and {b} cannot be multiplied: K is {k} in one and {b_k} in the other")
    pairs = list(zip_longest(a[:-2][::-1], b[:-2][::-1], fillvalue=1))[::-1]
    if any(1 != one != other != 1 for one, other in pairs):
        raise ValueError(f"the batch dimensions of {a} and {b} do not broadcast")
    return math.prod(rows), math.prod(columns), k, (*map(max, pairs), *rows, *columns)


def type_name(dtype: object) -> str:
    """Of a `torch.dtype`, or of its name in any case."""
    return str(dtype).strip().lower().removeprefix("torch.")


def _float_type(dtype: object) -> str:
    name = type_name(dtype)
    if name == "int8":
        raise ValueError(
            "torch_npu's matmul does not take int8. Call torch_npu.npu_quant_matmul, and tune it with the "
            "quantised kernel catlass.quant or cann.quant"
        )
    if name not in FLOAT_TYPES:
        raise ValueError(f"the NPU's matmul takes fp16, bf16 or fp32, not {name}")
    return FLOAT_TYPES[name]

"""Works out which problem a call's tensors are. A kernel sees only pointers, so all else is tested here."""

from __future__ import annotations

import math

import torch
import torch_npu

from .launcher import kernel_bias_dtype
from .operands import FRACTAL_NZ, TORCH_DTYPES, Operands
from .winners import CallProblem

_DTYPE_NAMES = {dtype: name for name, dtype in TORCH_DTYPES.items()}
_PLAIN_FORMATS = (0, 2, 30, 47)
"""NCHW, ND, NCDHW and NCL, which all keep elements in PyTorch's own order."""
_SCALE_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.int64)
_FRACTAL_BYTES = 512


def problem_of_call(operands: Operands, out_dtype: torch.dtype) -> CallProblem | None:
    """Give the problem, or None for a call that no kernel could take."""
    a, b, bias, scale, token_scale = operands[:5]
    sizes = _sizes(operands)
    if sizes is None or a.dtype != b.dtype or a.dtype not in _DTYPE_NAMES or out_dtype not in _DTYPE_NAMES:
        return None
    device = a.device
    if not a.is_npu or any(tensor is not None and tensor.device != device for tensor in operands):
        return None
    layout_a, layout_b = _layout(a), _layout(b)
    if layout_a is None or layout_b is None or (a.dim() > b.dim() and layout_a != (False, "nd")):
        return None
    m, n, _, _, groups = sizes
    columns = (groups, n) if groups > 1 else (n,)
    bias_dtypes = (a.dtype if a.is_floating_point() else torch.int32, kernel_bias_dtype(a.dtype))
    if not (
        _is_absent_or(bias, columns, bias_dtypes)
        and _is_absent_or(scale, columns, _SCALE_DTYPES)
        and _is_absent_or(token_scale, (m,), () if scale is None else (torch.float32,))
        and _is_absent_or(operands.group_list, (groups,), (torch.int64,))
    ):
        return None
    quant = "none" if scale is None else "per_channel" if token_scale is None else "per_token"
    (trans_a, format_a), (trans_b, format_b) = layout_a, layout_b
    types = _DTYPE_NAMES[a.dtype], _DTYPE_NAMES[out_dtype]
    return CallProblem(*sizes, *types, trans_a, trans_b, format_a, format_b, bias is not None, quant)


def can_write_into(out: torch.Tensor, operands: Operands, out_dtype: torch.dtype) -> bool:
    """Say whether a kernel can fill a caller's `out` as it is, with no resizing and no overlap."""
    a, b = operands[:2]
    storage = out.untyped_storage().data_ptr()
    return (
        (out.shape, out.dtype, out.device) == ((*a.shape[:-1], b.shape[-1]), out_dtype, a.device)
        and _layout(out) == (False, "nd")
        and all(each is None or each.untyped_storage().data_ptr() != storage for each in operands)
    )


def _sizes(operands: Operands) -> tuple[int, int, int, int, int] | None:
    """Give M, N, K, the batch and the groups. With one B, all of A's leading axes fold into M."""
    a, b = operands.a.shape, operands.b.shape
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-2] or 0 in a or 0 in b:
        return None
    k, n = b[-2], b[-1]
    if operands.group_list is not None:
        return (a[0], n, k, 1, b[0]) if (len(a), len(b)) == (2, 3) and b[0] > 1 else None
    if len(b) == 2:
        return a.numel() // k, n, k, 1, 1
    return (a[-2], n, k, a[:-2].numel(), 1) if a[:-2] == b[:-2] else None


def _is_absent_or(
    vector: torch.Tensor | None, shape: tuple[int, ...], dtypes: tuple[torch.dtype, ...]
) -> bool:
    return vector is None or (vector.shape == shape and vector.dtype in dtypes and vector.is_contiguous())


def _layout(operand: torch.Tensor) -> tuple[bool, str] | None:
    """Say whether it is stored transposed, and in which format. Give None for what a kernel cannot read."""
    # One row or column is contiguous both ways, so the strides decide.
    transposed = operand.stride(-1) > operand.stride(-2)
    stored = operand.mT if transposed else operand
    if not stored.is_contiguous():
        return None
    storage_format = torch_npu.get_npu_format(operand)
    if storage_format != FRACTAL_NZ:
        return (transposed, "nd") if storage_format in _PLAIN_FORMATS else None
    rows, row_bytes = stored.shape[-2], stored.shape[-1] * stored.element_size()
    fractals = stored.shape[:-2].numel() * math.ceil(rows / 16) * math.ceil(row_bytes / 32)
    whole = stored.storage_offset() == 0 and stored.untyped_storage().nbytes() == _FRACTAL_BYTES * fractals
    return (transposed, "nz") if whole and stored.stride(-2) > 1 else None

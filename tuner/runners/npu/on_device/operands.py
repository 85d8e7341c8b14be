"""The tensors of one matmul, and torch_npu's own way to multiply them."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch_npu

FRACTAL_NZ = 29
TORCH_DTYPES = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp32": torch.float32,
    "int8": torch.int8,
    "int32": torch.int32,
}


class Operands(NamedTuple):
    """`a` is M×K and `b` K×N, after any batch. An operand that is stored transposed is a view."""

    a: torch.Tensor
    b: torch.Tensor
    bias: torch.Tensor | None = None
    scale: torch.Tensor | None = None
    token_scale: torch.Tensor | None = None


def is_nz(tensor: torch.Tensor) -> bool:
    return bool(torch_npu.get_npu_format(tensor) == FRACTAL_NZ)


def vendor_matmul(
    operands: Operands, out_dtype: torch.dtype, out: torch.Tensor | None = None
) -> torch.Tensor:
    """For floats. `out_dtype` may differ from the inputs' only with torch 2.8 or later."""
    a, b, bias = operands[:3]
    if out_dtype == a.dtype and bias is None:
        return torch.matmul(a, b, out=out)
    widen = () if out_dtype == a.dtype else (out_dtype,)
    if bias is not None and a.dim() == b.dim() == 2:
        return torch.addmm(bias.to(a.dtype), a, b, *widen, out=out)
    if bias is not None:
        return vendor_matmul(Operands(a, b), out_dtype, out).add_(bias)
    return (torch.mm if a.dim() == 2 else torch.bmm)(a, b, *widen, out=out)


def vendor_quant_matmul(operands: Operands, out_dtype: torch.dtype) -> torch.Tensor:
    """For int8. The operator wants a scale even for an int32 output, which it leaves unscaled."""
    a, b, bias, scale, token_scale = operands
    if out_dtype != torch.float32:
        return torch_npu.npu_quant_matmul(
            a, b, scale, pertoken_scale=token_scale, bias=bias, output_dtype=out_dtype
        )
    # On A2 and A3 the operator has no fp32 output.
    scaled = torch_npu.npu_quant_matmul(a, b, scale, bias=bias, output_dtype=torch.int32) * scale
    return scaled if token_scale is None else scaled * token_scale[:, None]

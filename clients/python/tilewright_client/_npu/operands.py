"""The tensors of one matmul, and torch_npu's own way to multiply them."""

from __future__ import annotations

from collections.abc import Callable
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
_FIXPIPE_SCALE_MASK = -1 << 13
"""The fixpipe reads only the top 19 bits of a float."""
is_capturing: Callable[[], bool] = getattr(torch.npu, "is_current_stream_capturing", lambda: False)
"""Says whether the current stream is recording a graph. An old torch_npu has no graphs."""
_kept_ones: dict[tuple[int, torch.device], torch.Tensor] = {}


class Operands(NamedTuple):
    """`a` is M×K and `b` K×N, after any batch. An operand that is stored transposed is a view.

    With groups, `b`, `bias` and `scale` have a leading axis of groups, and one of the last two is given.
    """

    a: torch.Tensor
    b: torch.Tensor
    bias: torch.Tensor | None = None
    scale: torch.Tensor | None = None
    token_scale: torch.Tensor | None = None
    group_ends: torch.Tensor | None = None
    """The row after each group's last."""
    group_rows: torch.Tensor | None = None
    """How many rows each group has."""

    @property
    def group_list(self) -> torch.Tensor | None:
        return self.group_rows if self.group_ends is None else self.group_ends


def is_nz(tensor: torch.Tensor) -> bool:
    return bool(torch_npu.get_npu_format(tensor) == FRACTAL_NZ)


def vendor_product(operands: Operands, out_dtype: torch.dtype, tuning_config: int = 0) -> torch.Tensor:
    """Multiply with whichever of torch_npu's operators takes these operands."""
    if operands.group_list is not None:
        return _vendor_grouped_matmul(operands, out_dtype, tuning_config)
    if operands.a.is_floating_point():
        return vendor_matmul(operands, out_dtype)
    return _vendor_quant_matmul(operands, out_dtype)


def vendor_matmul(
    operands: Operands, out_dtype: torch.dtype, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Multiply floats. `out_dtype` may differ from the inputs' only with torch 2.8 or later."""
    a, b, bias = operands[:3]
    if out_dtype == a.dtype and bias is None:
        return torch.matmul(a, b, out=out)
    widen = () if out_dtype == a.dtype else (out_dtype,)
    if bias is not None and a.dim() == b.dim() == 2:
        return torch.addmm(bias.to(a.dtype), a, b, *widen, out=out)
    if bias is not None:
        return vendor_matmul(Operands(a, b), out_dtype, out).add_(bias)
    return (torch.mm if a.dim() == 2 else torch.bmm)(a, b, *widen, out=out)


def _vendor_quant_matmul(operands: Operands, out_dtype: torch.dtype) -> torch.Tensor:
    a, b, bias, scale, token_scale = operands[:5]
    if scale is None:
        # The operator wants a scale even for an int32 output, which it leaves unscaled.
        scale = lasting_ones(b.shape[-1], b.device)[: b.shape[-1]]
    if out_dtype != torch.float32:
        return torch_npu.npu_quant_matmul(
            a, b, scale, pertoken_scale=token_scale, bias=bias, output_dtype=out_dtype
        )
    # On A2 and A3 the operator has no fp32 output.
    scale = float_scales(scale)
    scaled = torch_npu.npu_quant_matmul(a, b, scale, bias=bias, output_dtype=torch.int32) * scale
    return scaled if token_scale is None else scaled * token_scale[:, None]


def _vendor_grouped_matmul(operands: Operands, out_dtype: torch.dtype, tuning_config: int) -> torch.Tensor:
    vectors = {"bias": operands.bias, "scale": operands.scale, "per_token_scale": operands.token_scale}
    [product] = torch_npu.npu_grouped_matmul(
        [operands.a],
        [operands.b],
        **{name: [vector] for name, vector in vectors.items() if vector is not None},
        **({"tuning_config": [tuning_config]} if tuning_config else {}),
        group_list=operands.group_list,
        group_list_type=int(operands.group_ends is None),
        split_item=2,
        group_type=0,
        output_dtype=out_dtype,
    )
    return product


def float_scales(scale: torch.Tensor) -> torch.Tensor:
    """Give a model's scales in fp32, from any type that torch_npu takes them in."""
    if scale.dtype != torch.int64:
        return scale.float()
    # From `npu_trans_quant_param`: the low half of each number holds a float's bits.
    return (scale.view(torch.int32)[..., ::2] & _FIXPIPE_SCALE_MASK).view(torch.float32)


def lasting_ones(count: int, device: torch.device) -> torch.Tensor:
    """Give at least `count` ones. They are never freed, because a captured graph may go on reading them."""
    key = 1 << (count - 1).bit_length(), device
    if key in _kept_ones:
        return _kept_ones[key]
    ones = torch.ones(key[0], dtype=torch.float32, device=device)
    # What a graph makes holds nothing until the graph is replayed, so no other call may share it.
    return ones if is_capturing() else _kept_ones.setdefault(key, ones)

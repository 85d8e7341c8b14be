"""The problems behind one call of a PyTorch or torch_npu operator."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Union

from tilewright_client.folding import FLOAT_TYPES, fold_matmul, product_sides, type_name

Tensor = Any
Arguments = Mapping[str, Any]
Call = Union[dict[str, Any], str]
"""A problem's fields, or the description of a matmul that is none."""

_FRACTAL_NZ = 29
_TYPES = {**FLOAT_TYPES, "int8": "int8", "float8_e4m3fn": "fp8", "float8_e5m2": "fp8_e5m2"}
_HOLDS_MATMUL = re.compile(
    r"matmul|gemm|(^|_)[bg]?mm(_|v2|$)|mla_prolog|_ffn$|(^bi|tri)linear|lstm|(^|_)gru|rnn|encoder_layer"
    r"|(add|hsp|^s)mm|(^|_)q?linear(?!.*pack)(_|$)|multi_head_attention"
    r"|euclidean_dist|affine_grid|matrix_exp|pinv"
)


def describe(name: str, arguments: Arguments, result: Any) -> list[Call]:
    """Give the matmuls of one call. `arguments` go by their names in the operator's schema."""
    if name not in _READERS:
        return [name]
    if not all(_is_dense(value) for value in arguments.values() if hasattr(value, "layout")):
        return [f"{name} of sparse or nested tensors"]
    return [
        call if isinstance(call, dict) else f"{name} {call}" for call in _READERS[name](arguments, result)
    ]


def has_reader(name: str) -> bool:
    """Say whether an operator's problems can be read from its arguments."""
    return name in _READERS


def holds_matmul(name: str) -> bool:
    """Say whether an operator is known to multiply matrices, be it readable or not."""
    return has_reader(name) or _HOLDS_MATMUL.search(name) is not None


def _product(a: Tensor, b: Tensor, out: Tensor, **fields: object) -> Iterator[Call]:
    """Fold a product as `torch.matmul` runs it. Other types fold alike in their own operators."""
    if not a.numel() or not b.numel():
        return
    dtype = _TYPES.get(type_name(a.dtype))
    if dtype is None or b.dtype != a.dtype:
        yield f"of {type_name(a.dtype)} by {type_name(b.dtype)}"
        return
    folded = fold_matmul(a.shape, b.shape, trans_a=_is_transposed(a), trans_b=_is_transposed(b))
    types = {"dtype": dtype, "out_dtype": FLOAT_TYPES.get(type_name(out.dtype), type_name(out.dtype))}
    yield {**folded.fields(), **types, "format_a": _format(a), "format_b": _format(b), **fields}


def _is_dense(tensor: Tensor) -> bool:
    return type_name(tensor.layout) == "strided" and not tensor.is_nested


def _is_transposed(tensor: Tensor) -> bool:
    """CANN reads a transposed view in place, and copies any other strided one."""
    return bool(tensor.dim() > 1 and tensor.stride(-1) != 1 and tensor.mT.is_contiguous())


def _format(tensor: Tensor) -> str:
    is_nz = tensor.device.type == "npu" and sys.modules["torch_npu"].get_npu_format(tensor) == _FRACTAL_NZ
    return "nz" if is_nz else "nd"


def _plain(arguments: Arguments, result: Tensor) -> Iterator[Call]:
    a, b = list(arguments.values())[:2]
    return _product(a, b, result)


def _bmm(arguments: Arguments, result: Tensor) -> Iterator[Call]:
    """Off the NPU, PyTorch expands a weight over a strided batch. The NPU would fold that batch."""
    a, b = arguments["self"], arguments["mat2"]
    return _product(a, b[0] if len(b) > 1 and b.stride(0) == 0 else b, result)


def _added(arguments: Arguments, result: Tensor) -> Iterator[Call]:
    """Only one row, added as it is, goes in as the operator's bias."""
    addend, a, b = list(arguments.values())[:3]
    is_row = b.dim() == 2 and addend.dim() > 0 and addend.numel() == addend.shape[-1] == b.shape[-1]
    unscaled = arguments.get("beta", 1) == arguments.get("alpha", 1) == 1
    return _product(a, b, result, bias=is_row and unscaled)


def _npu_linear(arguments: Arguments, result: Tensor) -> Iterator[Call]:
    return _product(
        arguments["input"], arguments["weight"].mT, result, bias=arguments.get("bias") is not None
    )


def _matmul_backward(arguments: Arguments, result: Any) -> Iterator[Call]:
    """torch_npu keeps `matmul` whole, and runs both of its gradients in one operator."""
    grad, a, b = arguments["grad"], arguments["self"], arguments["other"]
    if not grad.numel() or not a.numel():
        return
    m, n, k, _ = product_sides(tuple(a.shape), tuple(b.shape))
    if b.dim() == 1:
        b, grad = b.unsqueeze(-1), grad.unsqueeze(-1)
    if a.dim() == 1:
        a, grad = a.unsqueeze(0), grad.unsqueeze(-2)
    batch = grad.numel() // (m * n)

    def blank(*shape: int) -> Tensor:
        return grad.new_empty(shape, device="meta")

    # The gradient of a lone matrix sums over the other's batch, which folds into K.
    for_a = (blank(m, batch * n), blank(batch * n, k)) if a.dim() == 2 < b.dim() else (grad, b.mT)
    for_b = (blank(batch * m, k).mT, blank(batch * m, n)) if b.dim() == 2 < a.dim() else (a.mT, grad)
    for wanted, (left, right) in zip(arguments["mask"], (for_a, for_b)):
        if wanted:
            yield from _product(left, right, grad)


def _quant(scale: Tensor, per_token_scale: Tensor, out: Tensor) -> str:
    if scale is None or type_name(out.dtype) == "int32":
        return "none"
    if scale.element_size() == 1:
        return "mx"
    return "per_channel" if per_token_scale is None else "per_token"


def _npu_quant_matmul(arguments: Arguments, result: Tensor) -> Iterator[Call]:
    quant = _quant(arguments["scale"], arguments.get("pertoken_scale"), result)
    return _product(
        arguments["x1"], arguments["x2"], result, quant=quant, bias=arguments.get("bias") is not None
    )


def _groups(x: Tensor, weights: Tensor, out: Tensor, **fields: object) -> Iterator[Call]:
    if (x.dim(), weights.dim()) != (2, 3):
        return iter(["with groups that do not split M"])
    return _product(x, weights, out, batch=1, groups=len(weights), **fields)


def _grouped_mm(arguments: Arguments, result: Tensor) -> Iterator[Call]:
    return _groups(arguments["self"], arguments["mat2"], result, bias=arguments.get("bias") is not None)


def _npu_grouped_matmul(arguments: Arguments, result: Any) -> Iterator[Call]:
    if len(arguments["x"]) != 1 or len(arguments["weight"]) != 1:
        return iter(["of tensor lists"])
    bias, scale, per_token = (
        (arguments.get(name) or [None])[0] for name in ("bias", "scale", "per_token_scale")
    )
    quant = _quant(scale, per_token, result[0])
    return _groups(arguments["x"][0], arguments["weight"][0], result[0], quant=quant, bias=bias is not None)


def _npu_transpose_batchmatmul(arguments: Arguments, result: Tensor) -> Iterator[Call]:
    a = arguments["input"].permute(arguments.get("perm_x1") or (0, 1, 2))
    b = arguments["weight"].permute(arguments.get("perm_x2") or (0, 1, 2))
    return _product(a, b, result, bias=arguments.get("bias") is not None)


_READERS: dict[str, Callable[[Arguments, Any], Iterator[Call]]] = {
    **dict.fromkeys(("matmul", "mm", "mv", "dot", "vdot", "_int_mm", "npu_bmmV2"), _plain),
    **dict.fromkeys(("addmm", "_addmm_activation", "addmv", "addbmm", "baddbmm"), _added),
    "bmm": _bmm,
    "matmul_backward": _matmul_backward,
    "_grouped_mm": _grouped_mm,
    "npu_linear": _npu_linear,
    "npu_quant_matmul": _npu_quant_matmul,
    "npu_grouped_matmul": _npu_grouped_matmul,
    "npu_transpose_batchmatmul": _npu_transpose_batchmatmul,
}

"""Stands in for torch_npu, with CPU PyTorch as the device. Signatures follow Ascend/op-plugin.

As on an NPU, the matmuls are kernels in PyTorch's dispatcher, and `matmul` has one of its own.
"""

import os
import warnings

import torch

from . import bank, npu

__version__ = "2.9.0"
_ND, _NZ = 2, 29
_DTYPES = {1: torch.int8, 3: torch.int32, 5: torch.float16, 6: torch.float32, 15: torch.bfloat16}
_plain = {}
"""For the storage of each NZ tensor: the tensor, kept so that its address is not reused, and its values."""


def npu_format_cast(tensor, acl_format):
    """The shape stays, and each matrix's storage becomes [columns / c0, rows to a multiple of 16, c0]."""
    if not npu.config.allow_internal_format:
        return tensor
    assert acl_format == _NZ
    (rows, columns), c0 = tensor.shape[-2:], 32 if tensor.dtype == torch.int8 else 16
    padded = torch.nn.functional.pad(tensor, (0, -columns % c0, 0, -rows % 16))
    storage = padded.unflatten(-1, (-1, c0)).transpose(-3, -2).flatten().clone()
    cast = storage[: tensor.numel()].view(tensor.shape).detach()
    _plain[cast.untyped_storage().data_ptr()] = cast, tensor.contiguous()
    return cast


def get_npu_format(tensor):
    return _NZ if tensor.untyped_storage().data_ptr() in _plain else _ND


def npu_trans_quant_param(scale, offset=None, round_mode=0):
    """The fixpipe's form: the top 19 bits of the float, and a flag."""
    return scale.view(torch.int32).long() & 0xFFFFE000 | 1 << 46


def _values(tensor):
    if get_npu_format(tensor) == _NZ:
        plain = _plain[tensor.untyped_storage().data_ptr()][1]
        tensor = plain.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return tensor.detach().double().numpy()


def _product(a, b):
    if a.dtype != b.dtype:
        raise RuntimeError(f"aclnnMatmul does not take {a.dtype} and {b.dtype}")
    return torch.as_tensor(_values(a) @ _values(b))


def _addmm(bias, a, b, out_dtype=None, *, beta=1, alpha=1, out=None):
    if not a.is_floating_point():
        raise RuntimeError(f"aclnnMatmul does not take {a.dtype}")
    result = alpha * _product(a, b) + beta * bias
    result = (result + (bank.run("MatMulV3", a, b) if min(a.dim(), b.dim()) > 1 else 0)).to(
        out_dtype or a.dtype
    )
    return result if out is None else out.resize_(result.shape).copy_(result)


def _mm(a, b, out_dtype=None, *, out=None):
    return _addmm(0, a, b, out_dtype, out=out)


def _matmul_under_autograd(keys, a, b):
    """torch_npu has a derivative for `matmul`. Here a call that needs one is taken apart instead."""
    if type(a) is not torch.Tensor or (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)):
        return torch.ops.aten.matmul.default.decompose(a, b)
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.aten.matmul.default.redispatch(keys & torch._C._after_autograd_keyset, a, b)


def _dequantised(sums, scale, token_scale, bias, dtype):
    is_added_first = bias is not None and bias.dtype == torch.int32
    result = sums + bias if is_added_first else sums
    if scale is not None and dtype != torch.int32:
        result = result * (scale.int().view(torch.float32) if scale.dtype == torch.int64 else scale)
    if token_scale is not None:
        result = result * token_scale[:, None]
    if bias is not None and not is_added_first:
        result = result + bias
    return (result.round().clamp(-128, 127) if dtype == torch.int8 else result).to(dtype)


def _quant_matmul(x1, x2, scale, *, offset=None, pertoken_scale=None, bias=None, output_dtype=1):
    dtype = _DTYPES[output_dtype]
    if dtype == torch.float32 or scale.shape not in ((1,), x2.shape[-1:]):
        raise RuntimeError("aclnnQuantMatmulV5: unsupported output type, or scale")
    sums = _product(x1, x2) + bank.run("QuantBatchMatmulV3", x1, x2)
    return _dequantised(sums, scale, pertoken_scale, bias, dtype)


def _grouped_matmul(
    xs, weights, *, group_list, group_list_type=0, tuning_config=None, output_dtype=None, **given
):
    [x], [weight] = xs, weights
    rows = group_list if group_list_type else group_list.diff(prepend=group_list.new_zeros(1))
    group_of = torch.arange(len(rows)).repeat_interleave(rows)
    sums = torch.as_tensor(_values(x)[: len(group_of), None] @ _values(weight)[group_of.numpy()])[:, 0]
    scale, bias = (given[name][0][group_of] if given.get(name) else None for name in ("scale", "bias"))
    [token_scale] = given.get("per_token_scale") or [None]
    # The busiest group sets the pace, and the right hint helps.
    npu.run_task(bank.stock_us() + int(rows.max()) - 4 * (tuning_config == [-(-len(x) // len(rows))]))
    return [_dequantised(sums, scale, token_scale, bias, _DTYPES.get(output_dtype, x.dtype))]


_aten, _npu = torch.library.Library("aten", "IMPL"), torch.library.Library("npu", "DEF")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    for _name in ("matmul", "matmul.out", "mm", "mm.out", "mm.dtype", "mm.dtype_out", "bmm", "bmm.out"):
        _aten.impl(_name, _mm, "CPU")
    for _name in ("addmm", "addmm.out", "addmm.dtype", "addmm.dtype_out"):
        _aten.impl(_name, _addmm, "CPU")
    _aten.impl("matmul", _matmul_under_autograd, "AutogradCPU", with_keyset=True)
_npu.define(
    "npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, "
    "Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None) -> Tensor"
)
_npu.define(
    "npu_grouped_matmul(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, "
    "Tensor[]? per_token_scale=None, Tensor? group_list=None, int? split_item=0, int? group_type=None, "
    "int? group_list_type=0, int? act_type=0, int[]? tuning_config=None, int? output_dtype=None) -> Tensor[]"
)
_npu.impl("npu_quant_matmul", _quant_matmul, "CPU")
_npu.impl("npu_grouped_matmul", _grouped_matmul, "CPU")
npu_quant_matmul, npu_grouped_matmul = torch.ops.npu.npu_quant_matmul, torch.ops.npu.npu_grouped_matmul

torch.npu = npu
torch.Tensor.npu = lambda tensor: tensor.clone()
torch.Tensor.is_npu = True
torch.sum = npu.evicting_sum
if os.environ.get("TASK_QUEUE_ENABLE") == "0":
    # In a measuring child, converting a bias, scales or a group list takes time too.
    for _name in ("to", "float", "cumsum", "__and__"):
        setattr(torch.Tensor, _name, npu.timed(getattr(torch.Tensor, _name)))

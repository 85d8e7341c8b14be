"""Stands in for torch_npu, with CPU PyTorch as the device. Signatures follow Ascend/op-plugin."""

import torch

from . import bank, npu

__version__ = "2.9.0"
_ND, _NZ = 2, 29
_plain = {}
"""For the storage of each NZ tensor: the tensor, kept so that its address is not reused, and its values."""
_matmul = torch.matmul


def npu_format_cast(tensor, acl_format):
    """The shape stays, and the storage becomes [columns / c0, rows to a multiple of 16, c0]."""
    if not npu.config.allow_internal_format:
        return tensor
    assert acl_format == _NZ
    (rows, columns), c0 = tensor.shape, 32 if tensor.dtype == torch.int8 else 16
    padded = torch.nn.functional.pad(tensor, (0, -columns % c0, 0, -rows % 16))
    storage = padded.unflatten(1, (-1, c0)).transpose(0, 1).flatten().clone()
    cast = storage[: tensor.numel()].view(tensor.shape).detach()
    _plain[cast.untyped_storage().data_ptr()] = cast, tensor.contiguous()
    return cast


def get_npu_format(tensor):
    return _NZ if tensor.untyped_storage().data_ptr() in _plain else _ND


def _values(tensor):
    if get_npu_format(tensor) == _NZ:
        plain = _plain[tensor.untyped_storage().data_ptr()][1]
        tensor = plain.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return tensor.double()


def _addmm(bias, a, b, out_dtype=None, *, out=None):
    if a.dtype != b.dtype or not a.is_floating_point():
        raise RuntimeError(f"aclnnMatmul does not take {a.dtype} and {b.dtype}")
    product = _matmul(_values(a), _values(b)) + bias
    result = (product + (bank.run("MatMulV3", a, b) if min(a.dim(), b.dim()) > 1 else 0)).to(
        out_dtype or a.dtype
    )
    return result if out is None else out.copy_(result)


def _mm(a, b, out_dtype=None, *, out=None):
    return _addmm(0, a, b, out_dtype, out=out)


def npu_trans_quant_param(scale, offset=None, round_mode=0):
    """The fixpipe's form: the top 19 bits of the float."""
    return scale.view(torch.int32).long() & 0xFFFFE000


def npu_quant_matmul(x1, x2, scale, *, offset=None, pertoken_scale=None, bias=None, output_dtype=None):
    output_dtype = output_dtype or torch.int8
    if output_dtype == torch.float32 or scale.shape not in ((1,), x2.shape[-1:]):
        raise RuntimeError("aclnnQuantMatmulV5: unsupported output type, or scale")
    result = _matmul(_values(x1), _values(x2)) + bank.run("QuantBatchMatmulV3", x1, x2)
    if bias is not None:
        result += bias
    if output_dtype != torch.int32:
        result *= scale.int().view(torch.float32) if scale.dtype == torch.int64 else scale
    if pertoken_scale is not None:
        result *= pertoken_scale[:, None]
    return (result.round().clamp(-128, 127) if output_dtype == torch.int8 else result).to(output_dtype)


torch.npu = npu
torch.Tensor.npu = lambda tensor: tensor.clone()
torch.Tensor.is_npu = True
torch.sum = npu.evicting_sum
torch.matmul = torch.mm = torch.bmm = _mm
torch.addmm = _addmm

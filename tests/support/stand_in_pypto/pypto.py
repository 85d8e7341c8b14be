"""Stands in for PyPTO on a device, which the real one needs before it computes any numbers."""

from types import SimpleNamespace

import torch

REFUSED_ROWS = 48
RunMode = SimpleNamespace(NPU="npu")
TileOpFormat = SimpleNamespace(TILEOP_ND="nd")
DT_FP16, DT_FP32, DT_INT8, DT_INT32, DT_UINT64 = torch.half, torch.float, torch.int8, torch.int, torch.uint64


def Tensor(shape, dtype, format):
    return tuple(shape), dtype


def set_vec_tile_shapes(*sides):
    pass


def set_cube_tile_shapes(m, k, n, *, enable_split_k):
    if m[0] == REFUSED_ROWS:
        raise RuntimeError("Run pass failed")


def matmul(a, b, out_dtype, *, a_trans, b_trans, extend_params):
    given = extend_params or {}
    product = torch.matmul((a.mT if a_trans else a).double(), (b.mT if b_trans else b).double())
    product += given.get("bias_tensor", 0)
    if "scale_tensor" in given:
        product *= given["scale_tensor"].view(torch.int64).int().view(torch.float32)
    return product.to(out_dtype)


def _jit(function, runtime_options):
    def launch(*tensors):
        assert [(tuple(t.shape), t.dtype) for t in tensors] == list(function.__annotations__.values())
        assert all(tensor.is_contiguous() for tensor in tensors)
        function(*tensors)

    return launch


frontend = SimpleNamespace(jit=_jit)

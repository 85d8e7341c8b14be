"""What the module of `export torch` offers. The export joins this file to those that it imports."""

from __future__ import annotations

import functools
import math
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from .build import Compiler
from .launcher import Launcher
from .operands import TORCH_DTYPES, Operands, is_nz, vendor_matmul, vendor_quant_matmul

# The end of the exported file fills these in.
SOC, ARCH = "", 0
SOURCES: list[str] = []
WINNERS: dict[tuple[Any, ...], tuple[int, dict[str, int]]] = {}
"""A place in `SOURCES` and the launch's numbers, by the values that `_problem` gives."""

_DTYPE_NAMES = {dtype: name for name, dtype in TORCH_DTYPES.items()}


def matmul(
    mat1: torch.Tensor,
    mat2: torch.Tensor,
    out_dtype: torch.dtype | str | None = None,
    trans_a: bool = False,
    trans_b: bool = False,
    format_a: bool = False,
    format_b: bool = False,
    bias: torch.Tensor | None = None,
) -> torch.Tensor:
    """`mat1 @ mat2 + bias`. `trans_a` means that `mat1` is K×M, `trans_b` that `mat2` is N×K.

    `format_a` and `format_b` mean NZ, as `npu_format_cast` makes it. int8 operands give int32.
    """
    operands = Operands(_operand(mat1, trans_a, format_a), _operand(mat2, trans_b, format_b), bias)
    return _multiply(operands, _dtype(out_dtype or (mat1.dtype if mat1.is_floating_point() else torch.int32)))


def quant_matmul(
    mat1: torch.Tensor,
    mat2: torch.Tensor,
    scale: torch.Tensor,
    per_token_scale: torch.Tensor | None,
    out_dtype: torch.dtype | str = torch.bfloat16,
    trans_a: bool = False,
    trans_b: bool = True,
    format_a: bool = False,
    format_b: bool = False,
) -> torch.Tensor:
    """`(mat1 @ mat2) * scale[n] * per_token_scale[m]` for int8 operands, as in CATLASS's example 42."""
    if mat1.dtype != torch.int8:
        raise TypeError(f"quant_matmul takes int8 operands, not {mat1.dtype}")
    a, b = _operand(mat1, trans_a, format_a), _operand(mat2, trans_b, format_b)
    token_scale = None if per_token_scale is None else per_token_scale.reshape(-1)
    return _multiply(Operands(a, b, None, scale.reshape(-1), token_scale), _dtype(out_dtype))


def prepare() -> None:
    """Compile every winner now. Otherwise the first call of each waits for the compiler, once per host."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(_compiler().build, SOURCES))


def _dtype(dtype: torch.dtype | str) -> torch.dtype:
    found = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if not isinstance(found, torch.dtype):
        raise ValueError(f"{dtype!r} is not a torch dtype")
    return found


def _operand(stored: torch.Tensor, transposed: bool, nz: bool) -> torch.Tensor:
    if nz and not is_nz(stored):
        raise ValueError(
            "an operand is said to be NZ but is not: pass it through npu_format_cast(tensor, 29)"
        )
    return stored.mT if transposed else stored


def _multiply(operands: Operands, out_dtype: torch.dtype) -> torch.Tensor:
    a, b = operands[:2]
    if a.dim() > 2 and b.dim() == 2:
        rows = _multiply(operands._replace(a=a.flatten(0, -2)), out_dtype)
        return rows.view(*a.shape[:-1], b.shape[1])
    problem = _problem(operands, out_dtype)
    if problem in WINNERS and _is_tuned_chip():
        return _launch(_launcher(problem, a.device), operands, out_dtype)
    if a.is_floating_point():
        return vendor_matmul(operands, out_dtype)
    if operands.scale is None:
        operands = operands._replace(scale=_ones(b.shape[-1], b.device))
    return vendor_quant_matmul(operands, out_dtype)


def _problem(operands: Operands, out_dtype: torch.dtype) -> tuple[Any, ...] | None:
    """None for a call that no kernel takes. A kernel sees only pointers, so all else is tested here."""
    a, b, bias, scale, token_scale = operands
    if not 2 <= a.dim() == b.dim() or a.shape[:-2] != b.shape[:-2] or a.dtype != b.dtype:
        return None
    (m, k), (b_rows, n) = a.shape[-2:], b.shape[-2:]
    tensors = [tensor for tensor in operands if tensor is not None]
    if k != b_rows or not all(tensor.is_npu and tensor.device == a.device for tensor in tensors):
        return None
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return None
    bias_types = (a.dtype if a.is_floating_point() else torch.int32, _bias_dtype(a.dtype))
    vectors = ((bias, n, bias_types), (scale, n, (torch.float32,)), (token_scale, m, (torch.float32,)))
    for vector, length, dtypes in vectors:
        if vector is not None and not (
            vector.shape == (length,) and vector.dtype in dtypes and vector.is_contiguous()
        ):
            return None
    quant = "none" if scale is None else "per_channel" if token_scale is None else "per_token"
    types = _DTYPE_NAMES.get(a.dtype), _DTYPE_NAMES.get(out_dtype)
    return (m, n, k, a.shape[:-2].numel(), *types, _layout(a), _layout(b), bias is not None, quant)


def _layout(operand: torch.Tensor) -> tuple[bool, str] | None:
    """Whether it is stored transposed, and its format. None for a slice that a kernel cannot read."""
    # One row or column is contiguous both ways, so the strides decide.
    transposed = operand.stride(-1) > operand.stride(-2)
    stored = operand.mT if transposed else operand
    if not stored.is_contiguous():
        return None
    if not is_nz(stored):
        return transposed, "nd"
    rows, row_bytes = stored.shape[-2], stored.shape[-1] * stored.element_size()
    fractals = stored.shape[:-2].numel() * math.ceil(rows / 16) * math.ceil(row_bytes / 32)
    whole = stored.storage_offset() == 0 and stored.untyped_storage().nbytes() == 512 * fractals
    return (transposed, "nz") if whole and stored.stride(-2) > 1 else None


def _bias_dtype(dtype: torch.dtype) -> torch.dtype:
    return {torch.bfloat16: torch.float32, torch.int8: torch.int32}.get(dtype, dtype)


def _launch(launcher: Launcher, operands: Operands, out_dtype: torch.dtype) -> torch.Tensor:
    a, b, bias, scale, token_scale = operands
    if bias is not None:
        operands = operands._replace(bias=bias.to(_bias_dtype(a.dtype)))
    if scale is not None and token_scale is None:
        operands = operands._replace(token_scale=_ones(a.shape[-2], a.device))
    out = a.new_empty((*a.shape[:-1], b.shape[-1]), dtype=out_dtype)
    with torch.npu.device(a.device):
        launcher(operands, out, launcher.new_workspace(out))
    return out


@functools.cache
def _is_tuned_chip() -> bool:
    name = torch.npu.get_device_name()
    if name != SOC:
        warnings.warn(f"these kernels were tuned on {SOC}, so {name} gets torch_npu's", stacklevel=4)
    return bool(name == SOC)


@functools.cache
def _compiler() -> Compiler:
    return Compiler(ARCH)


@functools.cache
def _launcher(problem: tuple[Any, ...], device: torch.device) -> Launcher:
    place, numbers = WINNERS[problem]
    with torch.npu.device(device):
        return Launcher(str(_compiler().build(SOURCES[place])), numbers)


@functools.lru_cache(maxsize=256)
def _ones(count: int, device: torch.device) -> torch.Tensor:
    return torch.ones(count, dtype=torch.float32).to(device)

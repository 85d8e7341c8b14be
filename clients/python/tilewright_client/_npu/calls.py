"""What the module of `export torch` offers. The export joins this file to those that it imports."""

from __future__ import annotations

import functools
import uuid
from concurrent.futures import ThreadPoolExecutor

import torch

from .build import PARALLEL_BUILDS, Compiler, require_catlass
from .operands import Operands, is_nz, vendor_product
from .router import Router
from .winners import Winner, Winners

# The end of the exported file fills these in.
SOC, ARCH = "", 0
WINNERS = ""
SOURCES: dict[str, str] = {}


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
    """Give `mat1 @ mat2 + bias`. `trans_a` means that `mat1` is K×M, `trans_b` that `mat2` is N×K.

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
    bias: torch.Tensor | None = None,
) -> torch.Tensor:
    """Give `(mat1 @ mat2 + bias) * scale[n] * per_token_scale[m]` for int8 operands and an int32 bias."""
    if mat1.dtype != torch.int8:
        raise TypeError(f"quant_matmul takes int8 operands, not {mat1.dtype}")
    a, b = _operand(mat1, trans_a, format_a), _operand(mat2, trans_b, format_b)
    token_scale = None if per_token_scale is None else per_token_scale.reshape(-1)
    return _multiply(Operands(a, b, bias, scale.reshape(-1), token_scale), _dtype(out_dtype))


def grouped_matmul(
    x: torch.Tensor,
    weight: torch.Tensor,
    group_rows: torch.Tensor,
    scale: torch.Tensor | None = None,
    per_token_scale: torch.Tensor | None = None,
    out_dtype: torch.dtype | str | None = None,
    bias: torch.Tensor | None = None,
) -> torch.Tensor:
    """Multiply the next `group_rows[g]` rows of `x` by the K×N matrix `weight[g]`, for each group in turn."""
    usual = x.dtype if x.is_floating_point() else torch.int32 if scale is None else torch.bfloat16
    operands = Operands(x, weight, bias, scale, per_token_scale, None, group_rows)
    return _multiply(operands, _dtype(out_dtype or usual))


def prepare() -> None:
    """Compile every winner now. Otherwise the first call of each waits for the compiler, once per host."""
    with ThreadPoolExecutor(PARALLEL_BUILDS) as pool:
        list(pool.map(_compiler().build, SOURCES.values()))


def stats() -> dict[str, int]:
    """Count the calls so far: those `taken`, and the others by the reason that they were passed on."""
    return dict(_router().tally.totals())


def _dtype(dtype: torch.dtype | str) -> torch.dtype:
    found = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if not isinstance(found, torch.dtype):
        raise ValueError(f"{dtype!r} is not a torch dtype")
    return found


def _is_tracing() -> bool:
    return hasattr(torch.compiler, "is_compiling") and torch.compiler.is_compiling()


def _operand(stored: torch.Tensor, transposed: bool, nz: bool) -> torch.Tensor:
    if nz and not _is_tracing() and not is_nz(stored):
        raise ValueError(
            "an operand is said to be NZ but is not: pass it through npu_format_cast(tensor, 29)"
        )
    return stored.mT if transposed else stored


def _multiply(operands: Operands, out_dtype: torch.dtype) -> torch.Tensor:
    a, b = operands.a, operands.b
    if a.dim() > 2 and b.dim() == 2:
        rows = _multiply(Operands(a.flatten(0, -2), *operands[1:]), out_dtype)
        return rows.view(*a.shape[:-1], b.shape[1])
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in operands):
        return vendor_product(operands, out_dtype)
    if min(a.dim(), b.dim()) < 2:
        return vendor_product(operands, out_dtype)
    return (_TRACED_PRODUCT if _is_tracing() else _product)(*operands, out_dtype)


def _product(*arguments: torch.Tensor) -> torch.Tensor:
    """Take the fields of `Operands`, and then the output's type."""
    operands, out_dtype = Operands(*arguments[:-1]), arguments[-1]
    former = functools.partial(vendor_product, out_dtype=out_dtype)
    product = _router().run(None, operands, out_dtype, former) if operands.a.is_npu else None
    return former(operands) if product is None else product


def _product_shape(*arguments: torch.Tensor) -> torch.Tensor:
    operands = Operands(*arguments[:-1])
    a, b = operands.a, operands.b
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if operands.group_list is None else ()
    return a.new_empty((*batch, a.shape[-2], b.shape[-1]), dtype=arguments[-1])


@functools.cache
def _router() -> Router:
    # Whoever calls this module has chosen to pay for Python, so any gain on the device counts.
    return Router(Winners(WINNERS), _library_of, host_cost_us=0)


@functools.cache
def _compiler() -> Compiler:
    return Compiler(ARCH)


def _library_of(winner: Winner) -> str:
    require_catlass(winner.toolchain.get("catlass", ""), _compiler().catlass)
    return str(_compiler().build(SOURCES[winner.program]))


# To `torch.compile` a call is one opaque operator. Each load of a module has its own namespace.
_NAMESPACE = f"tilewright_{uuid.uuid4().hex}"
_OPERATORS = torch.library.Library(_NAMESPACE, "DEF")
_OPERATORS.define(
    "product(Tensor a, Tensor b, Tensor? bias, Tensor? scale, Tensor? token_scale, Tensor? group_ends, "
    "Tensor? group_rows, ScalarType out_dtype) -> Tensor"
)
_OPERATORS.impl("product", _product, "CompositeExplicitAutograd")
_OPERATORS.impl("product", _product_shape, "Meta")
_TRACED_PRODUCT = getattr(torch.ops, _NAMESPACE).product.default

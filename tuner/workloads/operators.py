"""The problem that one of CANN's operators ran, from its tensors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from search_spaces import FieldError, Problem
from search_spaces.values import shown
from tuner.workloads.tensors import NotTunable, Product, Tensor, products

# Operators that are a matmul or are built around one. Attention and convolution are other algorithms.
_HOLDS_MATMUL = re.compile(r"matmul|gemm|gmm|mlaprolog|mlapreprocess|ffn|fusedlinear|^(add)?mv$")
_ABSENT = Tensor((), "", "nd")


@dataclass(frozen=True)
class Reading:
    problem: Problem
    assumed: tuple[str, ...] = ()

    def assuming(self, note: str, **changes: Any) -> "Reading":
        return Reading(replace(self.problem, **changes), (*self.assumed, note))


def holds_matmul(op_type: str) -> bool:
    return _HOLDS_MATMUL.search(op_type.lower()) is not None


def check_tunable(op_type: str) -> None:
    if op_type.lower() not in _READERS:
        raise NotTunable("a fused or special operator, whose matmuls no kernel here can tile")


def read_operator(op_type: str, inputs: Sequence[Tensor], output: Tensor) -> Reading:
    """For an operator that passes `check_tunable`."""
    a, b, *extras = [*inputs, *[_ABSENT] * 9]
    if any(not tensor.dims or min(tensor.dims) < 1 for tensor in (a, b, output)):
        raise NotTunable("an operand is empty, or its shape is dynamic or was not recorded")
    if a.dtype != b.dtype:
        raise NotTunable(f"its operands have different types, {shown(a.dtype)} and {shown(b.dtype)}")
    try:
        return _READERS[op_type.lower()](a, b, extras, output)
    except FieldError as error:
        raise NotTunable(str(error)) from None


def _plain(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    return _batched(a, b, c, bias=bool(extras[0].dims))


def _quantised(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """After the scale come offset, bias and per-token scale. Graph mode leaves no slot for absent ones."""
    scale, *optional = extras
    per_token = False
    given = [tensor for tensor in optional if tensor.dims]
    if given and given[-1].dtype != "INT32" and c.dtype != "INT8":
        keeps_slots = not optional[0].dims
        is_row_scale = given[-1].dtype == "FLOAT" and any(given[-1].size in p.m for p in products(a, b, c))
        per_token = bool(optional[2].dims) if keeps_slots else is_row_scale or "E8M0" in given[-1].dtype
    # An offset goes only with an int8 output, whose bias is always int32.
    bias = any(t.dtype == "INT32" or c.dtype != "INT8" for t in given[: len(given) - per_token])
    return _batched(a, b, c, bias=bias, quant=_quant(scale, per_token, c))


def _grouped(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Its inputs: x, weight, bias, scale, offset, two antiquant tensors, group list, per-token scale."""
    bias, scale, *_, per_token = extras[:7]
    if a.batch > 1 or c.batch > 1 or len(b.dims) not in (3, 5):
        raise NotTunable("only groups that split M and share one stacked weight tensor can be tuned")
    quant = _quant(scale, bool(per_token.dims), c)
    return _product(a, b, c, bias=bool(bias.dims), groups=b.batch, quant=quant)


def _transposed_batch(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """A is [batch, M, K] or [M, batch, K], and the output is [M, batch, N] or a reshaping of that."""
    m = a.size // (b.batch * a.dims[-1])
    if not m:
        raise NotTunable("its shapes do not form a matrix product")
    a, c = replace(a, dims=(m, a.dims[-1])), replace(c, dims=(m, c.size // (b.batch * m)))
    reading = _product(a, b, c, bias=bool(extras[0].dims), batch=b.batch)
    return reading.assuming("the operator swaps the batch and M axes; read as a plain batch")


def _quant(scale: Tensor, per_token: bool, c: Tensor) -> str:
    """An int32 output is the raw sum: the operator ignores its scale."""
    if not scale.dims or c.dtype == "INT32":
        return "none"
    if "E8M0" in scale.dtype:
        return "mx"
    return "per_token" if per_token else "per_channel"


def _batched(a: Tensor, b: Tensor, c: Tensor, *, bias: bool, quant: str = "none") -> Reading:
    reading = _product(a, b, c, bias=bias, quant=quant, batch=c.batch)
    p = reading.problem
    if a.batch == b.batch:
        return reading
    if b.batch == 1 and not p.trans_a and p.format_a == "nd":
        return reading.assuming("the batch shares one B, so it was folded into M", m=p.batch * p.m, batch=1)
    return reading.assuming("an operand is broadcast; read as if each matmul of the batch had its own")


def _product(a: Tensor, b: Tensor, c: Tensor, *, bias: bool, **fields: object) -> Reading:
    choices = products(a, b, c)
    if not choices:
        raise NotTunable("its shapes do not form a matrix product")
    # A bias marks a linear layer, and PyTorch stores its weight N×K.
    chosen = min(choices, key=lambda p: (p.trans_a, p.trans_b != (bias and b.format == "nd")))
    values = {"m": chosen.m[-1], "n": chosen.n[-1], "k": chosen.k[-1], "bias": bias}
    values |= {"trans_a": chosen.trans_a, "trans_b": chosen.trans_b}
    types = {"dtype": a.dtype, "out_dtype": c.dtype, "format_a": a.format, "format_b": b.format}
    assumed = [_ambiguity(chosen, choices)] if len(choices) > 1 else []
    if rounded := [axis.upper() for axis in "mnk" if len(getattr(chosen, axis)) > 1]:
        assumed.append(f"NZ storage hides the exact {', '.join(rounded)}; whole fractals were assumed")
    if c.format == "nz":
        assumed.append("the NZ output was read as ND")
    return Reading(Problem.parse({**values, **types, **fields}), tuple(assumed))


def _ambiguity(chosen: Product, choices: list[Product]) -> str:
    def layout(p: Product) -> str:
        return "NT"[p.trans_a] + "NT"[p.trans_b]

    others = " or ".join(layout(p) for p in choices if p != chosen)
    return f"square operands leave the transposes ambiguous; {layout(chosen)} was assumed, not {others}"


_READERS: dict[str, Callable[[Tensor, Tensor, list[Tensor], Tensor], Reading]] = {
    **dict.fromkeys(("matmul", "matmulv2", "matmulv3"), _plain),
    **dict.fromkeys(("batchmatmul", "batchmatmulv2", "batchmatmulv3"), _plain),
    "quantbatchmatmulv3": _quantised,
    "groupedmatmul": _grouped,
    "transposebatchmatmul": _transposed_batch,
}

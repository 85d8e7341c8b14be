"""The problem that three tensors A, B and C give, with what had to be assumed."""

from dataclasses import dataclass, replace
from typing import Any

from search_spaces import Problem
from tuner.workloads.profiles.tensors import NotTunable, Product, Tensor, products

NO_PRODUCT = "its shapes do not form a matrix product"


@dataclass(frozen=True)
class Reading:
    problem: Problem
    assumed: tuple[str, ...] = ()
    is_part: bool = False
    """Whether the operator does more than this matmul, so that its time is not the matmul's alone."""

    def assuming(self, note: str, **changes: Any) -> "Reading":
        return replace(self, problem=replace(self.problem, **changes), assumed=(*self.assumed, note))

    def as_part(self) -> "Reading":
        note = "this matmul is a part of a fused operator, and the observed time is the whole operator's"
        return replace(self, assumed=(note, *self.assumed), is_part=True)


def read_batched(a: Tensor, b: Tensor, c: Tensor, *, bias: bool, quant: str = "none") -> Reading:
    """Read a product whose leading dimensions are a batch."""
    reading = read_product(a, b, c, bias=bias, quant=quant, batch=c.batch)
    p = reading.problem
    if a.batch == b.batch:
        return reading
    if b.batch == 1 and not p.trans_a and p.format_a == "nd":
        return reading.assuming("the batch shares one B, so it was folded into M", m=p.batch * p.m, batch=1)
    return reading.assuming("an operand is broadcast; read as if each matmul of the batch had its own")


def read_product(
    a: Tensor, b: Tensor, c: Tensor, *, bias: bool, likely_trans_a: bool = False, **fields: object
) -> Reading:
    """Read the last two dimensions. `fields` are the problem's others."""
    choices = products(a, b, c)
    if not choices:
        raise NotTunable(NO_PRODUCT)
    # A bias marks a linear layer, and PyTorch stores its weight N×K.
    likely_trans_b = bias and b.format == "nd"
    chosen = min(choices, key=lambda p: (p.trans_a != likely_trans_a, p.trans_b != likely_trans_b))
    values = {"m": chosen.m[-1], "n": chosen.n[-1], "k": chosen.k[-1], "bias": bias}
    values |= {"trans_a": chosen.trans_a, "trans_b": chosen.trans_b}
    types = {"dtype": a.dtype, "weight_dtype": b.dtype, "out_dtype": c.dtype}
    formats = {"format_a": a.format, "format_b": b.format}
    assumed = [_ambiguity(chosen, choices)] if len(choices) > 1 else []
    if rounded := [axis.upper() for axis in "mnk" if len(getattr(chosen, axis)) > 1]:
        assumed.append(f"NZ storage hides the exact {', '.join(rounded)}; whole fractals were assumed")
    if c.format == "nz":
        assumed.append("the NZ output was read as ND")
    return Reading(Problem.parse({**values, **types, **formats, **fields}), tuple(assumed))


def _ambiguity(chosen: Product, choices: list[Product]) -> str:
    def layout(p: Product) -> str:
        return "NT"[p.trans_a] + "NT"[p.trans_b]

    others = " or ".join(layout(p) for p in choices if p != chosen)
    return f"square operands leave the transposes ambiguous; {layout(chosen)} was assumed, not {others}"

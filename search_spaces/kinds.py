"""Sets of problems: a layer is a problem without its M, and a kind is one without its shape."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from search_spaces import Kernel, Problem, Soc, Target
from search_spaces.problem import CHOICES, MAX_DIMENSION, MAX_ELEMENTS, kind_shape

_OPTIONS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("batch", "groups"), (1, 2)),
    **dict.fromkeys(("bias", "sparse", "tf32"), (False, True)),
    **{
        name: tuple(dict.fromkeys(CHOICES[name].values()))
        for name in ("quant", "format_a", "format_b", "format_c")
    },
}


def kinds(kernel: Kernel, soc: Soc) -> Iterator[Problem]:
    """Give a large, aligned problem for each mix of types, layouts and features that the kernel takes.

    IBShare is not among them: whether it can run at all depends on the shape.
    """
    options = {name: values for name, values in _OPTIONS.items() if name in kernel.features}
    options |= dict.fromkeys(("trans_a", "trans_b"), (False, True))
    for dtype, outputs in kernel.types.items():
        for out_dtype, weight_dtype, *values in product(
            outputs if dtype in soc.multiplies_per_cycle else (),
            kernel.weight_types.get(dtype, (dtype,)),
            *options.values(),
        ):
            fields = dict(zip(options, values, strict=True))
            shape = kind_shape(fields.get("format_a", "nd"))
            problem = Problem(*shape, dtype=dtype, out_dtype=out_dtype, weight_dtype=weight_dtype, **fields)
            if kernel.refusal(problem, soc) is None:
                yield problem


def refuses_shape(kernel: Kernel, p: Problem, soc: Soc) -> bool:
    """Say whether a kernel refuses a problem of a kind that it takes. It is the quick part of `refusal`."""
    return bool(kernel.limit(p, soc) or kernel.defect(p, soc))


def with_m(target: Target, m: int) -> Target:
    return replace(target, problem=replace(target.problem, m=m))


def largest_m(p: Problem) -> int:
    return min(MAX_DIMENSION, MAX_ELEMENTS // (p.batch * max(p.n, p.k)))

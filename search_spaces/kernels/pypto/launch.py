"""The Python module with which the `npu` runner launches one tiling of `pypto.matmul`."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from search_spaces.problem import Problem

if TYPE_CHECKING:
    from jinja2 import Template

_VECTOR_TILE = (64, 128)
"""For the pass that clears or sums the slices of a split K."""


def refusal(p: Problem) -> str | None:
    """Say why there is no launch code for a problem that PyPTO's manual allows, or give None."""
    if p.dtype.startswith("fp8"):
        return "the launch code for PyPTO takes no fp8"
    if p.out_dtype == "int8":
        return "the launch code is for PyPTO 0.2, which has no int8 output"
    if p.batch > 1 and (p.bias or p.tf32 or p.quant != "none"):
        return "the launch code is for PyPTO 0.2, whose batches take no bias, scales or TF32"
    return None


def source(p: Problem, native: str) -> str:
    """Write the module around the native form, so that what is measured is what the user pastes."""
    batch = [p.batch] if p.batch > 1 else []
    tensors = {
        "a": _tensor(batch + ([p.k, p.m] if p.trans_a else [p.m, p.k]), p.dtype, p.format_a),
        "b": _tensor(batch + ([p.n, p.k] if p.trans_b else [p.k, p.n]), p.dtype, p.format_b),
    }
    if p.bias:
        tensors["bias"] = _tensor([1, p.n], p.bias_dtype)
    if p.quant == "per_channel":
        tensors["scale"] = _tensor([1, p.n], "uint64")
    tensors["out"] = _tensor([*batch, p.m, p.n], p.out_dtype)
    vector_tile = [1] * len(batch) + list(_VECTOR_TILE)
    return _template().render(
        p=p, native=native, tensors=tensors, out_type=_type(p.out_dtype), vector_tile=vector_tile
    )


def _type(dtype: str) -> str:
    return f"pypto.DT_{dtype.upper()}"


def _tensor(shape: list[int], dtype: str, layout: str = "nd") -> str:
    return f"pypto.Tensor({shape}, {_type(dtype)}, format=pypto.TileOpFormat.TILEOP_{layout.upper()})"


@cache
def _template() -> "Template":
    from jinja2 import Environment, StrictUndefined

    text = files(__package__).joinpath("launch.py.j2").read_text(encoding="utf-8")
    return Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True).from_string(
        text
    )

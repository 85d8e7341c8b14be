"""The Python module with which the `npu` runner launches one tiling of `pypto.matmul`."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from search_spaces.problem import Problem

if TYPE_CHECKING:
    from jinja2 import Template

_VECTOR_TILE = (64, 128)
"""For the pass that clears or sums the slices of a split K. Three such tiles fit the unified buffer."""


def refusal(p: Problem) -> str | None:
    """Say why the runner cannot make operands for a problem that PyPTO takes, or give None."""
    return "the npu runner has no fp8 operands for PyPTO" if p.dtype.startswith("fp8") else None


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
    from jinja2 import StrictUndefined, Template

    text = files(__package__).joinpath("launch.py.j2").read_text(encoding="utf-8")
    return Template(text, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)

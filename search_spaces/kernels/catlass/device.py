"""The C++ source of a CATLASS candidate, and the numbers that it is launched with."""

from functools import cache
from typing import TYPE_CHECKING

from search_spaces.kernel import DeviceProgram
from search_spaces.kernels.catlass.padding import needs_padding, padding_chunks
from search_spaces.problem import Problem
from search_spaces.soc import ARCH_950, Soc
from search_spaces.table import Tiling

if TYPE_CHECKING:
    from jinja2 import Environment

    from search_spaces.kernels.catlass.base import CatlassKernel

_ELEMENTS = {"fp16": "half", "bf16": "bfloat16_t", "fp32": "float", "int8": "int8_t", "int32": "int32_t"}
_LAYOUTS = {"nd": ("RowMajor", "ColumnMajor"), "nz": ("zN", "nZ")}


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader(__package__, "device_templates")
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def refusal(template: str, p: Problem) -> str | None:
    """Say why no source can be generated from that template for the problem."""
    if f"{template}.cpp.j2" not in _templates().list_templates():
        return "this kernel has no device path"
    if p.format_c == "nz":
        return "the device path has no NZ output"
    if p.groups > 1 and (p.bias or p.trans_a):
        return "the device path takes groups only with no bias, and with A not transposed"
    if p.dtype == "fp32" and "nz" in (p.format_a, p.format_b):
        return "torch_npu packs fp32 NZ in fractals of 16 columns, and CATLASS reads 8"
    return None


def program(kernel: "CatlassKernel", p: Problem, soc: Soc, tiling: Tiling, **values: object) -> DeviceProgram:
    """Fill in the kernel's template. `values` are those that only this template reads."""
    template = _templates().get_template(f"{kernel.device_template(p, soc)}.cpp.j2")
    source = template.render(
        name=kernel.name,
        arch="Ascend950" if soc.arch == ARCH_950 else "AtlasA2",
        element_in=_ELEMENTS[p.dtype],
        element_out=_ELEMENTS[p.out_dtype],
        element_bias=_ELEMENTS[p.bias_dtype],
        layout_a=_LAYOUTS[p.format_a][p.trans_a],
        layout_b=_LAYOUTS[p.format_b][p.trans_b],
        bias=p.bias,
        batched=p.batch > 1,
        scaled=p.quant != "none",
        pads=dict(zip("AB", needs_padding(p), strict=True)),
        padding_chunks=padding_chunks(p, tiling),
        # CATLASS's dispatch policies rule the unit flag out for int8.
        unit_flag=str(p.dtype != "int8").lower(),
        tiling=tiling,
        l1_shape=kernel.shape_type(soc, [tiling[f"l1_{axis}"] for axis in "mnk"]),
        l0_shape=kernel.shape_type(soc, [tiling[f"l0_{axis}"] for axis in "mnk"]),
        swizzle=f"{kernel.swizzle_type}<{tiling['swizzle_offset']}, {tiling['swizzle_direction']}>",
        **{"variants": (), **values},
    )
    sizes = {"m": p.m, "n": p.n, "k": p.k, "batch": p.batch, "groups": p.groups}
    return DeviceProgram(source + "\n", sizes | tiling)

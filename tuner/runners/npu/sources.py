"""The C++ source of a CATLASS candidate, and the numbers that it is launched with."""

from dataclasses import dataclass
from itertools import product

from jinja2 import Environment, PackageLoader, StrictUndefined

from search_spaces import Target, Tiling
from search_spaces.kernels.catlass.base import CatlassKernel, needs_padding
from search_spaces.kernels.catlass.dynamic.variants import Serial, as_launched, tiles_in_task
from search_spaces.schedule import Padding
from search_spaces.soc import ARCH_950
from search_spaces.table import Table

KERNELS = tuple(f"catlass.{name}" for name in ("basic", "optimized", "splitk", "streamk", "quant", "dynamic"))

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_ELEMENTS = {"fp16": "half", "bf16": "bfloat16_t", "fp32": "float", "int8": "int8_t", "int32": "int32_t"}
_LAYOUTS = {"nd": ("RowMajor", "ColumnMajor"), "nz": ("zN", "nZ")}


@dataclass(frozen=True)
class Program:
    """The source holds only what must be known to compile, so many candidates share one."""

    source: str
    numbers: dict[str, int]


def refusal(target: Target) -> str | None:
    """Why no source can be generated for the target."""
    p = target.problem
    if target.kernel.name not in KERNELS:
        return "this kernel has no device path"
    if p.format_c == "nz":
        return "the device path has no NZ output"
    if p.dtype == "fp32" and "nz" in (p.format_a, p.format_b):
        return "torch_npu packs fp32 NZ in fractals of 16 columns, and CATLASS reads 8"
    return None


def program(target: Target, tiling: Tiling) -> Program:
    soc, kernel, p = target.soc, target.kernel, target.problem
    assert isinstance(kernel, CatlassKernel)
    numbers = {"m": p.m, "n": p.n, "k": p.k, "batch": p.batch, **tiling}
    template = kernel.name.partition(".")[2]
    if template == "dynamic":
        p = as_launched(p)
        numbers["n1_factor"] = int(tiles_in_task(p, soc, Table(tiling))[0])
        template += "_quant" * (p.dtype == "int8")
    elif soc.arch == ARCH_950:
        template += "_950"
    source = _TEMPLATES.get_template(f"{template}.cpp.j2").render(
        name=kernel.name,
        arch="Ascend950" if soc.arch == ARCH_950 else "AtlasA2",
        element_in=_ELEMENTS[p.dtype],
        element_out=_ELEMENTS[p.out_dtype],
        element_bias=_ELEMENTS[p.bias_dtype],
        layout_a=_LAYOUTS[p.format_a][p.trans_a],
        layout_b=_LAYOUTS[p.format_b][p.trans_b],
        bias=p.bias,
        batched=p.batch > 1,
        pads=dict(zip("AB", needs_padding(p), strict=True)),
        # CATLASS's dispatch policies rule the unit flag out for int8.
        unit_flag=str(p.dtype != "int8").lower(),
        tiling=tiling,
        l1_shape=kernel.shape_type(soc, [tiling[f"l1_{axis}"] for axis in "mnk"]),
        l0_shape=kernel.shape_type(soc, [tiling[f"l0_{axis}"] for axis in "mnk"]),
        swizzle=f"{kernel.swizzle_type}<{tiling['swizzle_offset']}, {tiling['swizzle_direction']}>",
        variants=_dynamic_variants() if template == "dynamic" else (),
    )
    return Program(source + "\n", numbers)


def _dynamic_variants() -> list[tuple[str, str]]:
    """Every variant of example 102 goes in one library: the test that chooses it, and its plan."""
    variants = [(_chosen(serial=Serial.COMMON), "Common"), (_chosen(serial=Serial.SMALL), "Small")]
    for pad_a, pad_b in product((0, Padding.NZ), repeat=2):
        inputs = "Inputs" + f"<{bool(pad_a)}, {bool(pad_b)}>".lower()
        for serial, plan in ((Serial.SPLIT_K, "SplitK"), (Serial.STREAM_K, "StreamK")):
            variants.append((_chosen(serial=serial, pad_a=pad_a, pad_b=pad_b), f"{plan}<{inputs}>"))
        for serial, plan in ((Serial.PADDED, "Padded"), (Serial.STAGED_OUTPUT, "StagedOutput")):
            for pad_c, flag in enumerate(("false", "true")):
                test = _chosen(serial=serial, pad_a=pad_a, pad_b=pad_b, pad_c=pad_c)
                variants.append((test, f"{plan}<{inputs}, {flag}>"))
    return variants


def _chosen(**knobs: int) -> str:
    return " && ".join(f"call->{name} == {int(value)}" for name, value in knobs.items())

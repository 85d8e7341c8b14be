"""Element types: their sizes, and their names in PyTorch, CANN and the profiler."""

BITS = {
    "fp16": 16,
    "bf16": 16,
    "fp32": 32,
    "int8": 8,
    "int4": 4,
    "int32": 32,
    "fp8": 8,
    "fp8_e5m2": 8,
    "fp4": 4,
}
FLOATS = ("fp16", "bf16", "fp32")
INTEGERS = ("int8", "int4")
MX_TYPES = ("fp8", "fp8_e5m2", "fp4")
INPUTS = FLOATS + INTEGERS + MX_TYPES
OUTPUTS = (*FLOATS, "int32", "int8")
NUMBERED = ("fp16", "bf16", "fp32", "int8", "int4", "int32", "fp8", "fp8_e5m2", "fp4")
"""Positions here are part of exported headers and their tiling keys, so a new type goes at the end."""

FRACTAL_ROWS = 16
FRACTAL_ROW_BYTES = 32
ACCUMULATOR_BYTES = 4

_ALIASES = {
    "fp16": ("float16", "half", "f16"),
    "bf16": ("bfloat16",),
    "fp32": ("float32", "float", "f32"),
    "int8": ("i8",),
    "int32": ("i32",),
    "fp8": ("fp8_e4m3", "float8_e4m3", "float8_e4m3fn"),
    "fp8_e5m2": ("float8_e5m2",),
    "fp4": ("fp4_e2m1", "float4_e2m1", "float4_e2m1fn_x2"),
}


def spellings(dtypes: tuple[str, ...]) -> dict[str, str]:
    """Every lower-case way to write each of these types."""
    return {
        prefix + alias: dtype
        for dtype in dtypes
        for alias in (dtype, *_ALIASES.get(dtype, ()))
        for prefix in ("", "torch.", "dt_")
    }


def element_bytes(dtype: str) -> float:
    return BITS[dtype] / 8


def c0(dtype: str) -> int:
    """Elements in one row of a fractal."""
    return FRACTAL_ROW_BYTES * 8 // BITS[dtype]

"""`TilingParams`, the 72 bytes that the examples launch with."""

import struct
from typing import Any

from search_spaces.kernels.catlass.dynamic.variants import Serial, as_launched, pads_output, tiles_in_task
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Table, Tiling

_LAYOUT_102 = struct.Struct("<3Q3I3H2B6H7BxQ")
_LAYOUT_103 = struct.Struct("<3Q3I3H2B6H4B4xQ")
_INT8_TAG = 2


def tiling_key(p: Problem, tiling: Tiling) -> int:
    """Names the compiled variant. bf16 has no tag of its own: a build for it takes the place of fp16's."""
    p = as_launched(p)
    nibbles = {
        52: _INT8_TAG * (p.dtype == "int8"),
        20: tiling["pad_a"],
        16: tiling["pad_b"],
        12: int(pads_output(Table(tiling))[0]),
        8: p.trans_a,
        4: p.trans_b,
    }
    return tiling["serial"] << 56 | sum(value << bit for bit, value in nibbles.items())


def _fields(p: Problem, soc: Soc, tiling: Tiling) -> dict[str, int]:
    """In the order of the struct. Only example 103 reads the L0 tile, and only 102 has padding tags."""
    per_token = tiling["serial"] == Serial.PER_TOKEN
    return {
        "strideA": p.a_stride,
        "strideB": p.b_stride,
        "strideC": p.n,
        **{axis: getattr(p, axis) for axis in "mnk"},
        **{f"{axis}1": tiling[f"l1_{axis}"] for axis in "mnk"},
        "swizzleOffset": tiling["swizzle_offset"],
        "swizzleDirection": tiling["swizzle_direction"],
        "splitkFactor": tiling["split_k"],
        **{f"{axis}0": tiling[f"l0_{axis}"] * per_token for axis in "mnk"},
        "m1Factor": 1,
        "n1Factor": int(tiles_in_task(p, soc, Table(tiling))[0]),
        "layoutTagA": int(p.trans_a),
        "layoutTagB": int(p.trans_b),
        "layoutTagC": 0,
        **({} if per_token else {f"paddingTag{name.upper()}": tiling[f"pad_{name}"] for name in "abc"}),
        "blockDim": tiling["cores"],
    }


def tiling_params(p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
    fields, key = _fields(p, soc, tiling), tiling_key(p, tiling)
    layout = _LAYOUT_103 if tiling["serial"] == Serial.PER_TOKEN else _LAYOUT_102
    lines = [
        "TilingParams params;",
        *(f"params.{name} = {value};" for name, value in fields.items()),
        f"params.tilingKey.value = {key:#018x}ULL;",
    ]
    return {
        "language": "cpp",
        "text": "\n".join(lines),
        "fields": fields,
        "tiling_key": key,
        "hex": layout.pack(*fields.values(), key).hex(),
    }

"""How CANN's knowledge banks name a problem, and the rows and files that they keep.

A key is a bucket, not a shape: each side is rounded up, with a flag that says whether that changed it.
fp16 and bf16 share their keys.
"""

import json
import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import PurePosixPath
from typing import Any

from search_spaces.dtypes import FRACTAL_ROWS
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Tiling, round_up

MATMUL, QUANT_MATMUL = "MatMulV3", "QuantBatchMatmulV3"
UNALIGNED_K = "K is not aligned, so the row would also serve other Ks, with wrong results"

_BATCHES = [f"batch_{operand}{axis}" for operand in "ab" for axis in "1234"]
_FUSION = {"l1_fused_num": 0.0, "aub_double_num": 1.0, "bub_double_num": 1.0, "fused_double_operand_num": 0.0}
_RESERVED = [f"reserved_params{number}" for number in range(1, 7)]
KEY_FIELDS = {
    **dict.fromkeys(("m", "k", "n", *_BATCHES), "q"),
    **dict.fromkeys(_FUSION, "f"),
    **dict.fromkeys(("a_dtype", "b_dtype", "out_dtype", "a_format", "b_format", "out_format"), "i"),
    **dict.fromkeys(("trans_a_flag", "trans_b_flag", "bias_flag", "reserved_bool"), "?"),
    **dict.fromkeys(("m_align_flag", "k_align_flag", "n_align_flag"), "?"),
    **dict.fromkeys(_RESERVED, "Q"),
}
"""The members of `info_dict` in their packed order, each with its `struct` code."""
_LAYOUT = struct.Struct("<" + "".join(KEY_FIELDS.values()))
_DTYPES = {"fp32": 0, "fp16": 1, "bf16": 1, "int8": 2, "int32": 3, "int4": 29}
_HALVES = ("fp16", "bf16")
_FORMATS = {"nd": 2, "nz": 29}
_HASH_SEED, _GOLDEN_RATIO = 271828, 0x9E3779B9


def info_dict(op: str, p: Problem) -> dict[str, Any]:
    """The key that the operator's tiler looks up for this problem."""
    units = {"m": FRACTAL_ROWS, "k": 32 if op == QUANT_MATMUL else p.c0, "n": FRACTAL_ROWS}
    info = {
        **{axis: round_up(getattr(p, axis), unit) for axis, unit in units.items()},
        **{f"{axis}_align_flag": getattr(p, axis) % unit == 0 for axis, unit in units.items()},
        **dict.fromkeys(_BATCHES, 1),
        **dict.fromkeys(("batch_a4", "batch_b4"), p.batch),
        **dict.fromkeys(_RESERVED, 0),
        **_FUSION,
        **dict.fromkeys(("a_dtype", "b_dtype"), _DTYPES[p.dtype]),
        "out_dtype": _DTYPES[p.out_dtype],
        "a_format": _FORMATS[p.format_a],
        "b_format": _FORMATS[p.format_b],
        "out_format": _FORMATS[p.format_c],
        "trans_a_flag": p.trans_a,
        "trans_b_flag": p.trans_b,
        "bias_flag": p.bias,
        # It means a scale for each channel. The operator wants one even for an int32 output.
        "reserved_bool": op == QUANT_MATMUL,
    }
    return dict(sorted(info.items()))


def sharing_key(op: str, p: Problem) -> Iterator[Problem]:
    """Every problem with this K that a row for `p` would serve too, whether or not a kernel takes it."""
    info = info_dict(op, p)
    m, n = (
        [info[axis]] if info[f"{axis}_align_flag"] else range(info[axis] - FRACTAL_ROWS + 1, info[axis])
        for axis in "mn"
    )
    types = {tuple(half if t in _HALVES else t for t in (p.dtype, p.out_dtype)) for half in _HALVES}
    scales = [p.quant] if p.quant == "none" else ["per_channel", "per_token"]
    for rows, columns, (dtype, out_dtype), quant in product(m, n, sorted(types), scales):
        yield replace(p, m=rows, n=columns, dtype=dtype, weight_dtype=dtype, out_dtype=out_dtype, quant=quant)


def packed(info: Mapping[str, Any]) -> bytes:
    """The 183 bytes that a lookup must match."""
    return _LAYOUT.pack(*(info[name] for name in KEY_FIELDS))


def key_ids(key: bytes) -> tuple[int, int]:
    """A packed key's hash as in every shipped bank, and as newer CANN source has it.

    They differ in the last, partial word: the first fills it from the key's start, the second from its end.
    """
    return _hash(key, key[:3]), _hash(key, key[-3:])


def _hash(key: bytes, tail: bytes) -> int:
    words = key[:-3] + tail + key[176:177]
    state = _HASH_SEED
    for (word,) in struct.iter_unpack("<I", words):
        state ^= (word + _GOLDEN_RATIO + (state << 6) + (state >> 2)) & 0xFFFFFFFF
    state ^= len(key)
    return state ^ (state >> 16)


def bank_row(op: str, p: Problem, tiling: Tiling) -> dict[str, Any]:
    """One line of a bank file, as JSON."""
    info = info_dict(op, p)
    return {
        "id": key_ids(packed(info))[0],
        "info_dict": info,
        "knowledge": dict(tiling),
        "op": op,
        "version": 0,
    }


def row_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, separators=(",", ":"))


def bank_path(soc: Soc, op: str) -> PurePosixPath:
    """Where CANN looks under `TUNE_BANK_PATH`. A process with fewer cores reads a file of its own."""
    return PurePosixPath(soc.name, "unified_bank", f"{soc.name}_{soc.cube_cores}_AiCore_{op}_runtime_kb.json")


def native_row(op: str, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
    """A kernel's native form: the row, and the file that it belongs in."""
    row = bank_row(op, p, tiling)
    if not row["info_dict"]["k_align_flag"]:
        # A bank allows no comment, and the warning has to go wherever the text is copied.
        row = {"warning": UNALIGNED_K} | row
    return {"language": "json", "text": row_line(row), "row": row, "file": str(bank_path(soc, op))}

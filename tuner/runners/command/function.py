"""Turns a `[measure] function` into a command, which Tilewright's own script answers."""

import json
import re
from pathlib import Path

from search_spaces import Problem, Target, Tiling
from search_spaces.kernels.user.measure import Command
from tuner.runners.command import function_child
from tuner.runners.npu.session import problem_fields

TIME = re.compile(r"^our_time_us=(\S+)$", re.MULTILINE)
"""Not `time_us=`, which the user's function may print too."""
_NPU_TYPES, _CPU_TYPES = ("fp16", "bf16", "fp32", "int8"), ("fp16", "fp32", "int8")
_CPU_FIELDS = ("m", "n", "k", "batch", "dtype", "weight_dtype", "out_dtype", "trans_a", "trans_b", "bias")
_NPU_FIELDS = (*_CPU_FIELDS, "quant", "format_a", "format_b")


def refusal(target: Target) -> str | None:
    """Say why Tilewright cannot make operands for this problem, or give None."""
    p, plain = target.problem, Problem(1, 1, 1)
    types, fields = (_NPU_TYPES, _NPU_FIELDS) if target.soc.is_npu else (_CPU_TYPES, _CPU_FIELDS)
    if p.dtype not in types or p.weight_dtype != p.dtype:
        return f"a function gets operands of one type, which is one of {', '.join(types)}"
    for name, value in p.to_fields().items():
        if name not in fields and value != getattr(plain, name):
            return f"a function gets no operands with {name}={value}"
    return None


def command(
    function: tuple[str, str],
    python: Path,
    packages: Path,
    device: int,
    target: Target,
    tiling: Tiling,
    best_us: float | None,
) -> Command:
    """`packages` is a folder with the code that the NPU's side needs."""
    request = {
        "function": function,
        "packages": str(packages),
        "device": device if target.soc.is_npu else None,
        "soc": target.soc.name,
        "l2_bytes": target.soc.l2_bytes,
        "problem": problem_fields(target.problem),
        "l2": target.l2,
        "knobs": tiling,
        "best_us": best_us,
    }
    return str(python), "-u", "-B", function_child.__file__, json.dumps(request)

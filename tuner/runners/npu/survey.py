"""`doctor --all`: builds, checks and times every device program, and writes a report that is safe to send."""

import json
import platform
import re
import socket
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from db import Measurement, Status
from search_spaces import KERNELS, InputError, Problem, Soc, Target, Tiling
from search_spaces.registry import BUILT_IN_FAMILIES
from search_spaces.wording import problem_text
from tuner.runners.npu.doctor import Host, Step, catlass_steps
from tuner.runners.npu.runner import VENDOR_TIME, NpuRunner

SHAPES = ("16x512x1024", "200x300x264", "144x256x2304")
"""A decode step; unaligned rows, which some kernels pad; and several tiles each way, with a long K."""
_SCALED = {"dtype": "int8", "quant": "per_token"}
_KINDS: tuple[dict[str, object], ...] = (
    {"dtype": "fp16"},
    {"dtype": "bf16", "trans_b": True},
    {"dtype": "bf16", "trans_b": True, "bias": True},
    {"dtype": "fp16", "batch": 2},
    {"dtype": "fp16", "format_b": "nz"},
    {**_SCALED, "trans_b": True},
    {**_SCALED, "format_b": "nz"},
    {"dtype": "int8", "quant": "per_channel", "out_dtype": "fp16", "bias": True, "format_b": "nz"},
    {"dtype": "bf16", "groups": 4},
    {**_SCALED, "groups": 4, "format_b": "nz"},
)
_SEND = "Send us the report. Until then, leave this kernel out with --kernel."


@dataclass(frozen=True)
class TemplateStep(Step):
    kernel: str = ""
    problem: dict[str, Any] | None = None
    tiling: Tiling | None = None
    status: str = ""
    time_us: float | None = None
    torch_npu_us: float | None = None
    method: str = ""
    toolchain: str = ""


def survey_targets(soc: Soc) -> list[Target]:
    """Give a few problems of each kind for every built-in kernel that has a device program."""
    problems = [Problem.from_shape(shape, kind) for kind in _KINDS for shape in SHAPES]
    return [
        Target(soc, kernel, p)
        for kernel in KERNELS.values()
        if kernel.family in BUILT_IN_FAMILIES
        for p in problems
        if not (kernel.refusal(p, soc) or kernel.device_refusal(p, soc))
    ]


def survey_steps(host: Host) -> Iterator[Step]:
    """Try every target's stock tiling, whatever became of those before it."""
    for step in catlass_steps(host):
        yield step
        if not step.ok and step.name == "CATLASS":
            return
    with NpuRunner(host.soc, host.device) as runner:
        for target in survey_targets(host.soc):
            if runner.refusal(target):
                continue
            try:
                [row] = runner.measure(target, [target.stock()])
            except InputError as error:
                detail = f"{target.kernel.name} {problem_text(target.problem)}: {error}"
                yield TemplateStep(
                    "template", False, detail, _SEND, target.kernel.name, target.problem.to_fields()
                )
            else:
                yield _step(row)


def report_text(steps: Sequence[Step]) -> str:
    """Give the steps as JSON, without this host's name or addresses, or the user's home folder."""
    lines = [asdict(step) | {"detail": _anonymous(step.detail)} for step in steps]
    content = {"format": "tilewright-doctor", "version": 1, "machine": platform.machine(), "steps": lines}
    return json.dumps(content, indent=1) + "\n"


def _step(row: Measurement) -> TemplateStep:
    ok = row.status == Status.OK
    vendor_us = float(row.extra[VENDOR_TIME]) if VENDOR_TIME in row.extra else None
    finding = f"right, {row.time_us:.1f} us" if ok else f"{row.status}: {row.detail}"
    beside = f" against torch_npu's {vendor_us:.1f}" if vendor_us else ""
    return TemplateStep(
        "template",
        ok,
        f"{row.kernel.name} {problem_text(row.problem)}: {finding}{beside}",
        None if ok else _SEND,
        row.kernel.name,
        row.problem.to_fields(),
        row.tiling,
        row.status,
        row.time_us,
        vendor_us,
        row.method,
        row.toolchain,
    )


def _anonymous(text: str) -> str:
    """Compilers, CANN's logs and the profiler's folders all quote such names."""
    if Path.home() != Path("/"):
        text = text.replace(str(Path.home()), "~")
    name = re.escape(socket.gethostname().partition(".")[0])
    text = re.sub(rf"(?i)(?<![a-z0-9]){name}(\.[a-z0-9-]+)*(?![a-z0-9])", "HOST", text)
    return re.sub(r"(?<![\w.])[1-9]\d{1,2}(\.\d{1,3}){3}(?![\w.])", "ADDRESS", text)

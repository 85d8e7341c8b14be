"""What `enable()` adds to a call that falls back, beside what an empty replacement kernel adds.

It runs on the tests' stand-in NPU. The former kernels do nothing, so only the host's own work is timed.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from db import Database
from tests.support.npu import SOC, npu_environment, target
from tests.support.winners import record
from tilewright.cli.output import print_table
from tuner.exports import bundle

CALLS, ROUNDS = 300, 60
OPERATORS = ("aten::matmul", "aten::addmm", "npu::npu_quant_matmul", "npu::npu_grouped_matmul")


def main() -> None:
    if "--inside" in sys.argv:
        measure(Path(sys.argv[-1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-W", "ignore", "-m", "benchmarks.fallback", "--inside", folder]
        subprocess.run(line, env=os.environ | npu_environment(folder, faults=False), check=True)


def measure(folder: Path) -> None:
    import torch
    import torch_npu

    from tilewright_client import disable, enable, stats

    with Database(folder / "tilewright.db") as db:
        record(db, target("catlass.basic", trans_b=True), 10, vendor_us=11)
        bundle.export(db, SOC, folder / "bundle")
    x, w, bias, scale = (
        torch.rand(24, 64).half(),
        torch.rand(40, 64).half().t(),
        torch.rand(40).half(),
        torch.rand(40),
    )
    few, qx, qw, experts = x[:8], x.char(), w.char(), [w.repeat(4, 1, 1)]
    groups = {"group_list": torch.full((4,), 6), "group_list_type": 1, "split_item": 2, "group_type": 0}
    calls: dict[str, Callable[[], object]] = {
        "matmul, no winner": lambda: torch.matmul(few, w),
        "matmul, too small a gain": lambda: torch.matmul(x, w),
        "addmm": lambda: torch.addmm(bias, x, w),
        "npu_quant_matmul": lambda: torch_npu.npu_quant_matmul(qx, qw, scale, output_dtype=torch.bfloat16),
        "npu_grouped_matmul": lambda: torch_npu.npu_grouped_matmul([x], experts, **groups),
    }
    product = torch.matmul(x, w)

    def idle_kernel(name: str, former: Any) -> Any:
        if name == "matmul":
            # The check of a kernel's first use brings other activations, and needs their true product.
            return lambda keys, a, b: product if a is x or a is few else former(keys, a, b)
        return lambda *_, **__: [product] if "grouped" in name else product

    times_us: dict[tuple[str, str], list[float]] = {}
    with ExitStack() as stack:
        replace(stack, idle_kernel)
        for _ in range(ROUNDS):
            for name in ("plain", "empty", "enabled"):
                with ExitStack() as variant:
                    if name == "empty":
                        replace(variant, lambda _, former: lambda *given, **named: former(*given, **named))
                    elif name == "enabled":
                        enable(folder / "bundle")
                        variant.callback(disable)
                    for label, call in calls.items():
                        times_us.setdefault((label, name), []).append(time_us(call))
    assert stats()["reasons"].keys() == {"no_winner", "gain_below_host_cost"} and not stats()["taken"]
    rows = []
    for label in calls:
        plain, empty, enabled = (min(times_us[label, name]) for name in ("plain", "empty", "enabled"))
        rows.append(
            [
                label,
                *(
                    f"{each:.2f}"
                    for each in (empty - plain, enabled - plain, (enabled - plain) / (empty - plain))
                ),
            ]
        )
    print_table(["call", "empty kernel adds (us)", "enable() adds (us)", "ratio (at most 2)"], rows)


def replace(stack: ExitStack, make: Callable[[str, Any], Any]) -> None:
    """Replace each operator's kernel until the stack closes. `make` gets its name and its former kernel."""
    import torch

    for operator in OPERATORS:
        space, name = operator.split("::")
        library = torch.library.Library(space, "IMPL")
        stack.callback(library._destroy)
        kernel = make(name, torch.library.get_kernel(operator, "CPU").call_boxed)
        library.impl(name, kernel, "CPU", with_keyset=True, allow_override=True)


def time_us(call: Callable[[], object]) -> float:
    call()
    started = time.process_time()
    for _ in range(CALLS):
        call()
    return 1e6 * (time.process_time() - started) / CALLS


if __name__ == "__main__":
    main()

"""The profiler: it lists the stream's tasks, and the chip's clock drops while it starts.

STAND_IN_PROFILER is `absent`, or `blind` for one that sees only the sweeps.
"""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace

from . import npu

if os.environ.get("STAND_IN_PROFILER") == "absent":
    raise ImportError("this torch_npu has no profiler")

ProfilerActivity = SimpleNamespace(NPU="npu")


def tensorboard_trace_handler(dir_name):
    return Path(dir_name, "host_ascend_pt", "ASCEND_PROFILER_OUTPUT")


@contextlib.contextmanager
def profile(*, activities, on_trace_ready):
    npu.chip.tasks, npu.chip.idle_sweeps = [], npu.SWEEPS_TO_FULL_CLOCK
    yield
    tasks, npu.chip.tasks = npu.chip.tasks, None
    if os.environ.get("STAND_IN_PROFILER") == "blind":
        tasks = [task for task in tasks if task[1] == npu.SWEEP_US]
    on_trace_ready.mkdir(parents=True)
    lines = [f"task,{start_us}\t,{duration_us}\n" for start_us, duration_us in reversed(tasks)]
    (on_trace_ready / "kernel_details.csv").write_text(
        "".join(["Name,Start Time(us),Duration(us)\n", *lines])
    )

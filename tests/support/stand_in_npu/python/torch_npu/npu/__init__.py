"""`torch.npu` on the CPU. Time is a clock in the stream, which kernels and operators advance."""

import contextlib
import ctypes
import os
import sys
from types import SimpleNamespace

import torch

_Task = ctypes.CFUNCTYPE(None, ctypes.c_double)
L2_BYTES = 4096
SWEEP_US, EVENT_US, COLD_US = 300, 1.5, 5
SWEEPS_TO_FULL_CLOCK = 100
chip = SimpleNamespace(tasks=None, idle_sweeps=0, capturing=False)
"""`tasks` is a list while the profiler runs. The clock is halved until `idle_sweeps` more have run."""


class Stream(ctypes.Structure):
    _fields_ = [
        ("run_task", _Task),
        ("clock_us", ctypes.c_double),
        ("warm", ctypes.c_int),
        ("error", ctypes.c_int),
    ]


def _spend(duration_us):
    if chip.tasks is not None:
        chip.tasks.append((STREAM.clock_us, duration_us))
    STREAM.clock_us += duration_us


@_Task
def run_task(duration_us):
    _spend((duration_us + COLD_US * (not STREAM.warm)) * (2 if chip.idle_sweeps else 1))
    STREAM.warm = 1


STREAM = Stream(run_task)
config = SimpleNamespace(allow_internal_format=False)
matmul = SimpleNamespace(allow_hf32=False)


class Event:
    def __init__(self, enable_timing=False):
        assert enable_timing

    def record(self):
        STREAM.clock_us += EVENT_US
        self.at_us = STREAM.clock_us

    def elapsed_time(self, end):
        return (end.at_us - self.at_us) / 1e3


def synchronize():
    assert not chip.capturing
    if STREAM.error:
        raise RuntimeError(f"ACL stream synchronize failed, error code:{STREAM.error}")


def device_count():
    return int(os.environ.get("STAND_IN_DEVICES", "2"))


def current_device():
    return 0


def is_current_stream_capturing():
    return chip.capturing


def set_device(index):
    assert 0 <= index < device_count()


def device(_):
    return contextlib.nullcontext()


def empty_cache():
    pass


def current_stream():
    return SimpleNamespace(npu_stream=ctypes.addressof(STREAM))


def get_device_name(index=None):
    return os.environ.get("STAND_IN_SOC", "Ascend910B3")


def get_device_properties(index):
    return SimpleNamespace(
        cube_core_num=int(os.environ.get("STAND_IN_CORES", "20")),
        total_memory=1 << 30,
        L2_cache_size=L2_BYTES,
    )


def evicting_sum(tensor, real_sum=torch.sum):
    STREAM.warm &= tensor.nbytes < L2_BYTES
    chip.idle_sweeps = max(chip.idle_sweeps - 1, 0)
    _spend(SWEEP_US)
    return real_sum(tensor)


def timed(method):
    """Makes a tensor's method a task of 2 us where it converts something for a kernel."""

    def run(tensor, *args, **kwargs):
        result = method(tensor, *args, **kwargs)
        if result is not tensor and sys._getframe(1).f_code.co_name in ("kernel_operands", "float_scales"):
            _spend(2)
        return result

    return run


def is_available():
    """No, or transformers would want torch_npu's own attention. Tilewright counts the devices instead."""
    return False

"""`torch.npu` on the CPU. Time is a clock in the stream, which kernels and operators advance."""

import contextlib
import ctypes
import os
from types import SimpleNamespace

import torch


class Stream(ctypes.Structure):
    _fields_ = [("clock_us", ctypes.c_double), ("warm", ctypes.c_int), ("error", ctypes.c_int)]


STREAM = Stream()
L2_BYTES = 4096
config = SimpleNamespace(allow_internal_format=False)
matmul = SimpleNamespace(allow_hf32=False)


class Event:
    def __init__(self, enable_timing=False):
        assert enable_timing

    def record(self):
        self.at_us = STREAM.clock_us

    def elapsed_time(self, end):
        return (end.at_us - self.at_us) / 1e3


def synchronize():
    if STREAM.error:
        raise RuntimeError(f"ACL stream synchronize failed, error code:{STREAM.error}")


def device_count():
    return 2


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
    return SimpleNamespace(cube_core_num=20, total_memory=1 << 30, L2_cache_size=L2_BYTES)


def evicting_sum(tensor, real_sum=torch.sum):
    STREAM.warm &= tensor.nbytes < L2_BYTES
    STREAM.clock_us += 300
    return real_sum(tensor)

"""Loads a compiled kernel and launches it on torch_npu's stream."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

import torch

from .operands import Operands

_POINTERS = ("a", "b", "bias", "scale", "token_scale", "c", "workspace")
_NUMBERS = (
    *("m", "n", "k", "batch", "l1_m", "l1_n", "l1_k", "l0_k", "swizzle_offset", "swizzle_direction"),
    *("split_k", "cores", "serial", "pad_a", "pad_b", "pad_c", "n1_factor"),
)


class _Call(ctypes.Structure):
    """`struct Call` of the generated sources."""

    _fields_ = [(name, ctypes.c_void_p) for name in _POINTERS] + [
        (name, ctypes.c_uint32) for name in _NUMBERS
    ]


class Launcher:
    """One kernel, bound to the sizes and run-time knobs of one problem."""

    def __init__(self, library: str, numbers: Mapping[str, int]) -> None:
        loaded = ctypes.CDLL(library)
        loaded.tilewright_workspace_bytes.argtypes = [ctypes.POINTER(_Call)]
        loaded.tilewright_workspace_bytes.restype = ctypes.c_uint64
        self._launch = loaded.tilewright_launch
        self._launch.argtypes = [ctypes.POINTER(_Call), ctypes.c_void_p]
        self._numbers = [numbers.get(name, 0) for name in _NUMBERS]
        self.workspace_bytes = loaded.tilewright_workspace_bytes(
            _Call(*[None] * len(_POINTERS), *self._numbers)
        )

    def new_workspace(self, beside: torch.Tensor) -> torch.Tensor:
        return beside.new_empty(self.workspace_bytes, dtype=torch.uint8)

    def __call__(self, operands: Operands, out: torch.Tensor, workspace: torch.Tensor) -> None:
        pointers = [None if tensor is None else tensor.data_ptr() for tensor in (*operands, out, workspace)]
        # Reading the handle drains torch_npu's host queue, so the kernel cannot overtake earlier operators.
        stream = torch.npu.current_stream().npu_stream
        status = self._launch(_Call(*pointers, *self._numbers), stream)
        if status != 0:
            raise RuntimeError(f"the kernel was not launched: ACL error {status}")

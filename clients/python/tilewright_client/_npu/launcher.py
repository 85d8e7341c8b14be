"""Loads a compiled kernel and launches it on torch_npu's stream."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Mapping

import torch

from .operands import Operands, float_scales, lasting_ones

_POINTERS = ("a", "b", "bias", "scale", "token_scale", "group_ends", "c", "workspace")
_NUMBERS = (
    *("m", "n", "k", "batch", "groups", "l1_m", "l1_n", "l1_k", "l0_k", "swizzle_offset"),
    *("swizzle_direction", "split_k", "cores", "serial", "pad_a", "pad_b", "pad_c", "n1_factor"),
)


class LaunchError(RuntimeError):
    """The runtime refused to start a kernel. That is a fault of the host, whatever the tiling."""


class _Arguments(ctypes.Structure):
    """`struct Call` of the generated sources."""

    _fields_ = [(name, ctypes.c_void_p) for name in _POINTERS] + [
        (name, ctypes.c_uint32) for name in _NUMBERS
    ]


@functools.cache
def load_library(path: str) -> ctypes.CDLL:
    """Load a kernel's library for good, since a captured graph may go on launching from it."""
    library = ctypes.CDLL(path)
    library.tilewright_workspace_bytes.argtypes = [ctypes.POINTER(_Arguments)]
    library.tilewright_workspace_bytes.restype = ctypes.c_uint64
    library.tilewright_launch.argtypes = [ctypes.POINTER(_Arguments), ctypes.c_void_p]
    return library


def kernel_bias_dtype(dtype: torch.dtype) -> torch.dtype:
    return {torch.bfloat16: torch.float32, torch.int8: torch.int32}.get(dtype, dtype)


def kernel_operands(operands: Operands) -> Operands:
    """Convert the small tensors, on the device, from a model's types to those that the kernels read.

    Nothing converted is kept: a server may load new weights into the same tensors.
    """
    a, b, bias, scale, token_scale, group_ends, group_rows = operands
    if bias is not None:
        bias = bias.to(kernel_bias_dtype(a.dtype))
    if scale is not None:
        scale = float_scales(scale)
    if scale is not None and token_scale is None:
        token_scale = lasting_ones(a.shape[:-1].numel(), a.device)
    if group_rows is not None:
        group_ends = group_rows.cumsum(0)
    return Operands(a, b, bias, scale, token_scale, group_ends)


class Launcher:
    """One kernel, bound to the sizes and run-time knobs of one problem."""

    def __init__(self, library: str, numbers: Mapping[str, int]) -> None:
        loaded = load_library(library)
        self._launch = loaded.tilewright_launch
        self._numbers = [numbers.get(name, 0) for name in _NUMBERS]
        self.workspace_bytes = loaded.tilewright_workspace_bytes(
            _Arguments(*[None] * len(_POINTERS), *self._numbers)
        )

    def new_workspace(self, beside: torch.Tensor) -> torch.Tensor:
        return beside.new_empty(self.workspace_bytes, dtype=torch.uint8)

    def __call__(
        self, operands: Operands, out: torch.Tensor, workspace: torch.Tensor, rehearse: bool = False
    ) -> None:
        """Launch on `kernel_operands`. A rehearsal does all but that, to show what a call costs the host."""
        tensors = (*operands[:6], out, workspace)
        arguments = _Arguments(
            *[None if each is None else each.data_ptr() for each in tensors], *self._numbers
        )
        # Reading the handle drains torch_npu's host queue, so the kernel cannot overtake earlier operators.
        stream = torch.npu.current_stream().npu_stream
        if not rehearse and (status := self._launch(arguments, stream)):
            raise LaunchError(f"the kernel was not launched: ACL error {status}")

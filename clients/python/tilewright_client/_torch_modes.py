"""Watches PyTorch at two levels. This is the only module that imports it.

The dispatcher shows every operator, those of the backward pass included. But off the NPU it shows `matmul`
and attention already taken apart in the CPU's way, so those are caught where Python calls them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tilewright_client._torch_calls import Call, describe, holds_matmul

_MATMULS = (torch.matmul, torch.linalg.matmul, torch.Tensor.matmul, torch.Tensor.__matmul__)
# In inference mode these reach the dispatcher whole.
_COMPOSITES = ("linear", "einsum", "tensordot", "inner", "linalg_matmul", "linalg_multi_dot", "chain_matmul")


class _Listener(threading.local):
    """Each thread has its own `muted`."""

    def __init__(self, record: Callable[[Call], None]) -> None:
        self.record = record
        self.muted = False

    def hear(self, name: str, arguments: dict[str, Any], result: Any) -> None:
        if not self.muted:
            for call in describe(name, arguments, result):
                self.record(call)

    def silently(self, func: Any, args: Any, kwargs: Any) -> Any:
        before, self.muted = self.muted, True
        try:
            return func(*args, **kwargs)
        finally:
            self.muted = before


class _Functions(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, listener: _Listener) -> None:
        super().__init__()
        self.listener = listener

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.scaled_dot_product_attention:
            return self.listener.silently(func, args, kwargs)
        if func not in _MATMULS:
            return func(*args, **kwargs)
        result = self.listener.silently(func, args, kwargs)
        if isinstance(result, torch.Tensor):
            given = {**dict(zip(("input", "other"), args)), **kwargs}
            # Under autocast, the operands were cast to the type of the result.
            a, b = (given[name] for name in ("input", "other"))
            a, b = (x if x.dtype == result.dtype else _like(x, result.dtype) for x in (a, b))
            self.listener.hear("matmul", {"self": a, "other": b}, result)
        return result


class _Operators(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, listener: _Listener) -> None:
        super().__init__()
        self.listener = listener

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__.removesuffix("_")
        if name in _COMPOSITES:
            with self:
                result = func.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = func(*args, **kwargs)
        if holds_matmul(name):
            names = (argument.name for argument in func._schema.arguments)
            self.listener.hear(name, {**dict(zip(names, args)), **kwargs}, result)
        return result


def _like(tensor: Any, dtype: Any) -> Any:
    return torch.empty_like(tensor, dtype=dtype, device="meta")


@contextmanager
def watching(record: Callable[[Call], None]) -> Iterator[None]:
    listener = _Listener(record)
    with _Functions(listener), _Operators(listener):
        yield

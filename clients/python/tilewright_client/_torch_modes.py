"""Watches PyTorch at two levels.

The dispatcher shows every operator, those of the backward pass included. But off the NPU it shows `matmul`
and attention already taken apart in the CPU's way, so those are caught where Python calls them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Number
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from tilewright_client._torch_attention import in_attention_backward, mark_attention, next_node_number
from tilewright_client._torch_calls import Call, describe, has_reader, holds_matmul

_MATMULS = (torch.matmul, torch.linalg.matmul, torch.Tensor.matmul, torch.Tensor.__matmul__)
_FUSED_ATTENTION = "scaled_dot_product"
_MAY_CALL_ATTENTION = (
    torch.nn.functional.multi_head_attention_forward,
    # A backward pass runs the forward pass of a checkpoint again.
    torch.Tensor.backward,
    torch.autograd.backward,
    torch.autograd.grad,
)
_PRODUCTS = ("linear", "einsum", "tensordot", "inner", "linalg_matmul", "linalg_multi_dot", "chain_matmul")
"""These are always taken apart in PyTorch's own way, whatever the device."""
_BUILT_IN = ("aten", "prim", "prims", "npu", "c10d", "_c10d_functional", "profiler")
"""The operators of any other namespace are a library's own, and may call PyTorch's matmuls."""
_BELOW_MODES = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)


class _Listener(threading.local):
    """Passes on the calls that count. Each thread has its own state."""

    def __init__(self, record: Callable[[Call], None]) -> None:
        self.record = record
        self.muted = False
        self.called_from_python = False
        self.heard = 0

    def hear(self, name: str, arguments: dict[str, Any], result: Any) -> None:
        # What Python calls during attention's backward pass is a checkpoint's forward pass.
        if self.muted or (in_attention_backward() and not self.called_from_python):
            return
        self.heard += 1
        for call in describe(name, arguments, result):
            self.record(call)

    @contextmanager
    def setting(self, flag: str) -> Iterator[None]:
        before = getattr(self, flag)
        setattr(self, flag, True)
        try:
            yield
        finally:
            setattr(self, flag, before)


class _Functions(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, listener: _Listener) -> None:
        super().__init__()
        self.listener = listener

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _MAY_CALL_ATTENTION:
            return self._watch_inside(func, types, args, kwargs)
        with self.listener.setting("called_from_python"):
            if _FUSED_ATTENTION in getattr(func, "__name__", ""):
                return self._attention(func, args, kwargs)
            if func in _MATMULS and not _is_transformed():
                return self._matmul(func, args, kwargs)
            return func(*args, **kwargs)

    def _watch_inside(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Stay on during a function, where PyTorch is new enough to allow it. A mode is normally off."""
        if not hasattr(torch.overrides, "redispatch_function"):
            return func(*args, **kwargs)
        with self:
            return torch.overrides.redispatch_function(func, types, args, kwargs)

    def _attention(self, func: Any, args: Any, kwargs: Any) -> Any:
        first_node = next_node_number()
        with self.listener.setting("muted"):
            result = func(*args, **kwargs)
        mark_attention(_tensors(result), first_node)
        return result

    def _matmul(self, func: Any, args: Any, kwargs: Any) -> Any:
        with self.listener.setting("muted"):
            result = func(*args, **kwargs)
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
        heard = self.listener.heard
        # Without this, `_Functions` would take what follows for calls of the user's.
        with torch._C.DisableTorchFunction():
            if has_reader(name) or _FUSED_ATTENTION in name:
                result = func(*args, **kwargs)
            else:
                result = self._watch_inside(func, types, args, kwargs)
            if holds_matmul(name) and self.listener.heard == heard:
                names = (argument.name for argument in func._schema.arguments)
                self.listener.hear(name, {**dict(zip(names, args)), **kwargs}, result)
        return result

    def _watch_inside(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Run an operator, and stay on if it is made of others.

        In inference mode `linear`, `gru_cell` and their like arrive whole. A library's own always do.
        """
        tensors = _tensors((args, kwargs))
        if not tensors or (func.namespace in _BUILT_IN and not _is_composite(func)):
            return func(*args, **kwargs)
        is_product = func.namespace == "aten" and func.overloadpacket.__name__ in _PRODUCTS
        if is_product and not any(tensor.is_nested for tensor in tensors):
            with self, _lazy_views_resolved():
                return func.decompose(*args, **kwargs)
        # Going straight to the kernel would pass over a tensor subclass, and takes no number for a tensor.
        if types or _has_number_for_tensor(func, args):
            return func(*args, **kwargs)
        keys = torch._C._dispatch_keys(tensors[0])
        for tensor in tensors[1:]:
            keys = keys | torch._C._dispatch_keys(tensor)
        with self, _lazy_views_resolved():
            return func.redispatch(keys & _BELOW_MODES, *args, **kwargs)


@contextmanager
def _lazy_views_resolved() -> Iterator[None]:
    """Have lazy conjugates and negations applied again. Within a mode, PyTorch would ignore them."""
    with ExitStack() as stack:
        for key in ("Conjugate", "Negative", "ZeroTensor"):
            stack.enter_context(
                torch._C._SetExcludeDispatchKeyGuard(torch._C._dispatch_key_parse(key), False)
            )
        yield


def _is_composite(func: Any) -> bool:
    name = func.name()
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return bool(torch._C._dispatch_has_kernel(name) and has_kernel(name, "CompositeImplicitAutograd"))


def _has_number_for_tensor(func: Any, args: Any) -> bool:
    pairs = zip(func._schema.arguments, args)
    return any(isinstance(value, Number) and str(argument.type) == "Tensor" for argument, value in pairs)


def _is_transformed() -> bool:
    """Say whether `vmap` hides a batch from Python, or forward differentiation adds products of its own."""
    return bool(torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0)


def _tensors(values: Any) -> list[Any]:
    return [value for value in tree_flatten(values)[0] if isinstance(value, torch.Tensor)]


def _like(tensor: Any, dtype: Any) -> Any:
    return torch.empty_like(tensor, dtype=dtype, device="meta")


@contextmanager
def watching(record: Callable[[Call], None]) -> Iterator[None]:
    """Call `record` for each matmul that PyTorch runs in the block."""
    listener = _Listener(record)
    with _Functions(listener), _Operators(listener):
        yield

"""Replaces torch_npu's matmul kernels in PyTorch's dispatcher.

They are replaced below autograd, so gradients, `inference_mode` and tracing work as they did. `linear` needs
no replacement: PyTorch turns it into `addmm` or `matmul`.

Most calls fall back, so each replacement first looks a cheap signature up in `Router.passed_on`. A signature
that confused two calls could only miss a winner: a call is examined whole before any launch.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from .operands import Operands, is_capturing
from .router import Router

Kernel = Callable[..., Any]
"""Takes the dispatcher's key set, and then the operator's arguments, less those that have their defaults."""

_OUTPUT_DTYPES = {1: torch.int8, 3: torch.int32, 5: torch.float16, 6: torch.float32, 15: torch.bfloat16}
"""Newer releases of torch_npu declare `output_dtype` as a number, that of PyTorch's `ScalarType`."""
_QUANT_OPTIONS = {"pertoken_scale", "bias", "output_dtype"}
_GROUPED_OPTIONS = {
    *("bias", "scale", "per_token_scale", "group_list", "group_list_type"),
    *("split_item", "group_type", "output_dtype"),
}


def replace_kernels(router: Router) -> list[torch.library.Library]:
    """Put the router in front of each operator that torch_npu implements. `_destroy` on each undoes it."""
    # A simulator may present the processor as the NPU.
    key = "CPU" if torch.empty(0, device="cpu").is_npu else "PrivateUse1"
    replacements = {
        "aten": {
            **{name + ending: _matmul for name in ("matmul", "mm", "bmm") for ending in ("", ".out")},
            **dict.fromkeys(("addmm", "addmm.out"), _addmm),
        },
        "npu": {"npu_quant_matmul": _quant_matmul, "npu_grouped_matmul": _grouped_matmul},
    }
    libraries = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for space, makers in replacements.items():
            libraries.append(torch.library.Library(space, "IMPL"))
            for name, make in makers.items():
                operator = f"{space}::{name}"
                # Where there is no kernel, PyTorch composes the operator from others that are replaced.
                if torch._C._dispatch_has_kernel(operator) and (
                    torch._C._dispatch_has_kernel_for_dispatch_key(operator, key)
                ):
                    kernel = make(router, name, torch.library.get_kernel(operator, key).call_boxed)
                    libraries[-1].impl(name, kernel, key, with_keyset=True, allow_override=True)
    return libraries


def _matmul(router: Router, name: str, former: Kernel) -> Kernel:
    rank = {"mm": 2, "bmm": 3}.get(name.partition(".")[0])

    def kernel(keys: Any, a: torch.Tensor, b: torch.Tensor, **out: torch.Tensor) -> Any:
        signature = name, a.shape, a.is_contiguous() or a.stride(), b.shape, b.stride(), a.dtype
        count = router.passed_on.get(signature)
        if count is not None and (count.is_final or not is_capturing()):
            count.calls += 1
            return former(keys, a, b, **out) if out else former(keys, a, b)
        if a.dtype != b.dtype or (rank and not rank == a.dim() == b.dim()):
            return former(keys, a, b, **out)  # It raises PyTorch's own error.
        operands = Operands(a, b) if a.is_floating_point() else None
        trying = functools.partial(again, keys, out)
        product = router.run(signature, operands, a.dtype, trying, out.get("out"))
        return former(keys, a, b, **out) if product is None else product

    def again(keys: Any, out: dict[str, torch.Tensor], trial: Operands) -> Any:
        return former(keys, trial.a, trial.b, **_spare(out))

    return kernel


def _addmm(router: Router, name: str, former: Kernel) -> Kernel:
    def kernel(keys: Any, bias: torch.Tensor, a: torch.Tensor, b: torch.Tensor, **options: Any) -> Any:
        # `alpha` and `beta` are there only where they are not 1.
        is_scaled = "alpha" in options or "beta" in options
        a_layout = a.is_contiguous() or a.stride()
        signature = name, a.shape, a_layout, b.shape, b.stride(), a.dtype, bias.shape, is_scaled
        count = router.passed_on.get(signature)
        if count is not None and (count.is_final or not is_capturing()):
            count.calls += 1
            return former(keys, bias, a, b, **options)
        is_linear = not is_scaled and a.is_floating_point() and a.dim() == b.dim() == 2
        operands = Operands(a, b, bias) if is_linear and bias.dtype == a.dtype else None
        trying = functools.partial(again, keys, options)
        product = router.run(signature, operands, a.dtype, trying, options.get("out"))
        return former(keys, bias, a, b, **options) if product is None else product

    def again(keys: Any, options: dict[str, Any], trial: Operands) -> Any:
        return former(keys, trial.bias, trial.a, trial.b, **_spare(options))

    return kernel


def _quant_matmul(router: Router, name: str, former: Kernel) -> Kernel:
    def kernel(keys: Any, a: torch.Tensor, b: torch.Tensor, scale: torch.Tensor, **options: Any) -> Any:
        dtype, bias = options.get("output_dtype", torch.int8), options.get("bias")
        vectors = scale.shape, bias is not None and bias.dtype
        a_layout = a.is_contiguous() or a.stride()
        signature = name, a.shape, a_layout, b.shape, b.stride(), a.dtype, dtype, vectors, *options
        count = router.passed_on.get(signature)
        if count is not None and (count.is_final or not is_capturing()):
            count.calls += 1
            return former(keys, a, b, scale, **options)
        dtype, operands = _OUTPUT_DTYPES.get(dtype, dtype), None
        if a.dtype == torch.int8 and options.keys() <= _QUANT_OPTIONS:
            # An int32 output is left unscaled.
            operands = Operands(
                a, b, bias, None if dtype == torch.int32 else scale, options.get("pertoken_scale")
            )
        product = router.run(signature, operands, dtype, functools.partial(again, keys, scale, options))
        return former(keys, a, b, scale, **options) if product is None else product

    def again(keys: Any, scale: torch.Tensor, options: dict[str, Any], trial: Operands) -> Any:
        return former(keys, trial.a, trial.b, scale, **{**options, "pertoken_scale": trial.token_scale})

    return kernel


def _grouped_matmul(router: Router, name: str, former: Kernel) -> Kernel:
    def kernel(keys: Any, xs: list[torch.Tensor], weights: list[torch.Tensor], **options: Any) -> Any:
        if not (xs and weights):
            return former(keys, xs, weights, **options)
        a, b = xs[0], weights[0]
        dtype = options.get("output_dtype", a.dtype)
        a_layout = a.is_contiguous() or a.stride()
        signature = name, a.shape, a_layout, b.shape, b.stride(), a.dtype, b.dtype, dtype, *options
        count = router.passed_on.get(signature)
        if count is not None and (count.is_final or not is_capturing()):
            count.calls += 1
            return former(keys, xs, weights, **options)
        dtype = _OUTPUT_DTYPES.get(dtype, dtype)
        operands = _grouped_operands(xs, weights, options, dtype)
        product = router.run(signature, operands, dtype, functools.partial(again, keys, options))
        return former(keys, xs, weights, **options) if product is None else [product]

    def again(keys: Any, options: dict[str, Any], trial: Operands, tuning_config: int = 0) -> Any:
        changes: dict[str, Any] = {"group_list": trial.group_list}
        if trial.token_scale is not None:
            changes["per_token_scale"] = [trial.token_scale]
        if tuning_config:
            changes["tuning_config"] = [tuning_config]
        return former(keys, [trial.a], [trial.b], **{**options, **changes})[0]

    return kernel


def _grouped_operands(
    xs: list[torch.Tensor], weights: list[torch.Tensor], options: dict[str, Any], out_dtype: torch.dtype
) -> Operands | None:
    """Take only the call of an MoE layer: one X whose rows are grouped, one stack of weights, one output."""
    lists = [xs, weights, *(options.get(name) or [None] for name in ("bias", "scale", "per_token_scale"))]
    group_list, list_type = options.get("group_list"), options.get("group_list_type", 0)
    if (
        not options.keys() <= _GROUPED_OPTIONS
        or any(len(tensors) != 1 for tensors in lists)
        or options.get("split_item") not in (2, 3)
        or options.get("group_type") != 0
        or group_list is None
        or list_type not in (0, 1)
    ):
        return None
    a, b, bias, scale, token_scale = (tensors[0] for tensors in lists)
    groups = {"group_rows" if list_type else "group_ends": group_list}
    return Operands(a, b, bias, None if out_dtype == torch.int32 else scale, token_scale, **groups)


def _spare(options: dict[str, Any]) -> dict[str, Any]:
    """Give the options of a trial call, which must not write into the caller's `out`."""
    return {"out": torch.empty_like(options["out"])} if "out" in options else {}

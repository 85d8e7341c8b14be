"""What the child can be asked to do. Each public method is one request."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch
import torch_npu
from torch_npu.npu.utils import get_cann_version

from .case import Case
from .launcher import Launcher
from .operands import vendor_matmul, vendor_quant_matmul
from .timing import Timer


class Bench:
    """Call `open`, then `prepare` for each problem, then `load`, `check` and `time` for each candidate."""

    _timer: Timer
    _case: Case
    _launch: Callable[[], object]

    def open(self, device: int, l2_bytes: int) -> dict[str, Any]:
        """`l2_bytes` serves where torch_npu is too old to report the size."""
        count = torch.npu.device_count()
        if device >= count:
            raise RuntimeError(f"there is no NPU {device}: torch_npu sees {count}")
        torch.npu.set_device(device)
        torch.npu.config.allow_internal_format = True
        torch.npu.matmul.allow_hf32 = False
        # Memory that an earlier process left behind must not hold this one's right answers.
        torch.default_generator.seed()
        properties = torch.npu.get_device_properties(device)
        self._timer = Timer(getattr(properties, "L2_cache_size", 0) or l2_bytes)
        return {
            "name": torch.npu.get_device_name(device),
            "cube_cores": getattr(properties, "cube_core_num", 0),
            "memory_bytes": properties.total_memory,
            "cann": get_cann_version() or "unknown",
            "torch_npu": torch_npu.__version__,
        }

    def prepare(self, problem: dict[str, Any]) -> None:
        vars(self).pop("_launch", None)
        vars(self).pop("_case", None)
        torch.npu.empty_cache()
        self._case = Case(problem)
        torch.npu.synchronize()

    def load(self, library: str) -> None:
        """Apart from `check`, because a library that will not load says nothing about its tiling."""
        ctypes.CDLL(library)

    def check(self, library: str | None, numbers: dict[str, int]) -> str | None:
        """Run a compiled kernel once, or torch_npu's operator, and say what is wrong with the output."""
        if library is not None:
            return self._check_kernel(Launcher(library, numbers))
        return self._check_matmul() if self._case.operands.a.is_floating_point() else self._check_quant()

    def time(self, l2: str, best_us: float | None) -> list[float]:
        """Samples of what was last checked."""
        return self._timer.samples_us(self._launch, l2, best_us)

    def _check_kernel(self, launcher: Launcher) -> str | None:
        operands = self._case.operands
        if operands.scale is not None and operands.token_scale is None:
            operands = operands._replace(token_scale=operands.scale.new_ones(self._case.problem["m"]))
        out, guard = self._case.poisoned_output()
        # All bits set is a NaN, so partial sums left by the last candidate cannot stand in for this one's.
        workspace = launcher.new_workspace(out).fill_(255)
        self._run(functools.partial(launcher, operands, out, workspace))
        return self._case.fault(out, guard)

    def _check_matmul(self) -> str | None:
        operands = self._case.operands
        if operands.bias is not None:
            # As in a linear layer. CANN widens a bf16 bias itself.
            operands = operands._replace(bias=operands.bias.to(operands.a.dtype))
        out, guard = self._case.poisoned_output()
        vendor_matmul(operands, out.dtype, out)
        torch.npu.synchronize()
        # What is timed is the call as models make it, with no output given.
        self._launch = functools.partial(vendor_matmul, operands, out.dtype)
        return self._case.fault(out, guard)

    def _check_quant(self) -> str | None:
        operands, p = self._case.operands, self._case.problem
        if operands.scale is None:
            operands = operands._replace(scale=torch.ones(p["n"]).npu())
        elif operands.token_scale is None and p["out_dtype"] in ("fp16", "int8"):
            # Otherwise every call would convert the scales first, which a deployed model does once.
            operands = operands._replace(scale=torch_npu.npu_trans_quant_param(operands.scale))
        # The operator allocates its output, and the allocator's cache offers it the block that this frees.
        self._case.poisoned_output()
        return self._case.fault(
            self._run(functools.partial(vendor_quant_matmul, operands, self._case.out_dtype))
        )

    def _run(self, launch: Callable[[], object]) -> object:
        self._launch = launch
        result = launch()
        torch.npu.synchronize()
        return result

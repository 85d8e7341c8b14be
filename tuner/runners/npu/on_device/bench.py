"""What the child can be asked to do. Each public method is one request."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable
from typing import Any

import torch
import torch_npu
from torch_npu.npu.utils import get_cann_version

from tilewright_client._npu.launcher import Launcher, kernel_operands, load_library
from tilewright_client._npu.operands import Operands, vendor_matmul, vendor_product

from . import script as scripts
from .case import Case
from .timing import Timer


class Bench:
    """Call `open`, then `prepare` for each problem, then `load`, `check` and `time` for each candidate."""

    _timer: Timer
    _case: Case
    _launch: Callable[[], object]

    def open(self, device: int, l2_bytes: int) -> dict[str, Any]:
        """Open the device and describe it. `l2_bytes` serves where torch_npu is too old to report that."""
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
            "packages": scripts.versions(),
        }

    def prepare(self, problem: dict[str, Any]) -> None:
        vars(self).pop("_launch", None)
        vars(self).pop("_case", None)
        torch.npu.empty_cache()
        self._case = Case(problem)
        torch.npu.synchronize()

    def load(self, library: str) -> None:
        """Load a library apart from `check`, because one that will not load says nothing about its tiling."""
        load_library(library)

    def check(
        self, library: str | None, numbers: dict[str, int], script: str | None = None, skewed: bool = False
    ) -> str | None:
        """Run a compiled kernel, a script or torch_npu's operator once, and say what it got wrong."""
        case = self._case
        case.share_rows(skewed)
        if script is not None:
            return self._check_kernel(scripts.ScriptLauncher(script), case.operands)
        operands = case.served_operands()
        if library is not None:
            return self._check_kernel(Launcher(library, numbers), kernel_operands(operands))
        # What is timed is the call as models make it, with no output given.
        call = functools.partial(vendor_product, operands, case.out_dtype, **numbers)
        if operands.a.is_floating_point() and operands.group_list is None:
            out, guard = case.poisoned_output()
            self._run(functools.partial(vendor_matmul, operands, out.dtype, out))
            self._launch = call
            return case.fault(out, guard)
        # These operators allocate their output, and the allocator offers them the block that this frees.
        case.poisoned_output()
        return case.fault(self._run(call))

    def check_function(self, function: Callable[..., Any]) -> str | None:
        """Run a user's matmul once, and say what is wrong with the product that it returns."""
        a, b = self._case.operands[:2]
        vectors = list(self._case.operands._asdict().items())[2:]
        shape = self._case.poisoned_output()[0].shape
        out = self._run(
            functools.partial(function, a, b, **{name: v for name, v in vectors if v is not None})
        )
        if not isinstance(out, torch.Tensor) or out.shape != shape:
            return f"the function did not return a tensor of shape {tuple(shape)}"
        return self._case.fault(out)

    def method(self) -> str:
        """Name the way that `time` takes its samples."""
        return self._timer.method

    def time(self, l2: str, best_us: float | None) -> list[float]:
        """Give samples of what was last checked."""
        return self._timer.samples_us(self._launch, l2, best_us)

    def time_conversions(self, l2: str) -> float:
        """Give what it takes to bring a served model's bias, scales and group list into a kernel's types."""
        served = self._case.served_operands()
        converted = kernel_operands(served)
        if converted.bias is served.bias and converted.scale is served.scale and served.group_rows is None:
            return 0.0
        return statistics.median(self._timer.samples_us(functools.partial(kernel_operands, served), l2, None))

    def _check_kernel(self, launcher: Launcher | scripts.ScriptLauncher, operands: Operands) -> str | None:
        out, guard = self._case.poisoned_output()
        # All bits set is a NaN, so partial sums left by the last candidate cannot stand in for this one's.
        workspace = launcher.new_workspace(out).fill_(255)
        self._run(functools.partial(launcher, operands, out, workspace))
        return self._case.fault(out, guard)

    def _run(self, launch: Callable[[], Any]) -> Any:
        self._launch = launch
        try:
            return launch()
        finally:
            # After a refused launch too: if a kernel has faulted, that is the error to report.
            torch.npu.synchronize()

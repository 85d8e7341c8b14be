"""Measures candidates by launching their device programs, and CANN's through a temporary bank."""

import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from db import Measurement, Status
from search_spaces import FieldError, Soc, Target, Tiling
from tilewright_client._npu.build import Compiler, SetupError, catlass_headers, catlass_version
from tuner.runners.base import Runner
from tuner.runners.npu import bank_trials
from tuner.runners.npu.builds import built
from tuner.runners.npu.device import Chip, Device, DeviceError
from tuner.runners.npu.session import VENDOR, Launch, Result, Session

VENDOR_TIME = "torch_npu_us"
"""In `extra`, beside the timing of each device program: what torch_npu took on the same device."""
CONVERSION_TIME = "conversion_us"
"""Likewise: what a call from PyTorch adds, to convert its bias, scales and group list."""
SKEWED_TIME, VENDOR_SKEWED_TIME = "skewed_us", "torch_npu_skewed_us"
"""Likewise, for groups: the times when a few of them get most of the rows."""
_PYTHON_PARTS = ("PyPTO",)
"""Parts of a toolchain that are packages in the child's Python."""


class NpuRunner(Runner):
    """With no `soc`, it takes whichever chip the device is."""

    name = "npu"
    retimes = True

    def __init__(self, soc: Soc | None, device: Device) -> None:
        self._device = device
        self._references: dict[tuple[Target, int, str], dict[str, float | None]] = {}
        with ExitStack() as stack:
            no_bank = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._session = stack.enter_context(closing(Session(device, no_bank)))
            self.chip = self._session.chip()
            if soc and (reason := self.chip.mismatch(soc)):
                raise FieldError("soc", reason)
            self.toolchain = toolchain(self.chip)
            self._resources = stack.pop_all()

    def refusal(self, target: Target) -> str | None:
        if reason := self.chip.mismatch(target.soc):
            return reason
        p = target.problem
        idle_weights_bytes = (p.groups - p.loaded_groups) * p.k * p.n * p.weight_bytes
        if p.least_bytes + idle_weights_bytes > self.chip.memory_bytes / 4:
            # Three processes hold them during a bank trial.
            return "its operands would take over a quarter of the device's memory"
        for part in _PYTHON_PARTS:
            if part in target.kernel.toolchain_parts and part not in self.chip.packages:
                return f"{part} is not installed in {self._device.python}"
        if target.kernel.bank_operator:
            return bank_trials.refusal(target)
        return target.kernel.device_refusal(target.problem, target.soc)

    def device_soc(self, wanted: Soc | None) -> Soc:
        return self.chip.soc(wanted)

    def measure(
        self, target: Target, tilings: Sequence[Tiling | None], best_us: float | None = None
    ) -> Iterator[Measurement]:
        candidates = [tiling for tiling in tilings if tiling is not None]
        for tiling in candidates:
            if broken := target.violations(tiling):
                raise FieldError("tiling", f"would not be safe to run: {'; '.join(broken.values())}")
        if target.kernel.bank_operator:
            return self._measure_cann(target, tilings, best_us)
        return self._measure_programs(target, candidates, best_us)

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def method(self) -> str:
        return self._session.method()

    @cached_property
    def _compiler(self) -> Compiler:
        return Compiler(self.chip.soc().arch)

    def _built(self, target: Target, tilings: Sequence[Tiling]) -> Iterator[tuple[Tiling, Launch | Result]]:
        try:
            yield from built(lambda: self._compiler, target, tilings)
        except SetupError as error:
            raise DeviceError(str(error)) from None

    def _measure_programs(
        self, target: Target, tilings: Sequence[Tiling], best_us: float | None
    ) -> Iterator[Measurement]:
        for tiling, outcome in self._built(target, tilings):
            result, beside = (
                self._trial(target, outcome, best_us) if isinstance(outcome, Launch) else (outcome, {})
            )
            best_us = _least(best_us, result.time_us)
            yield self._measurement(target, tiling, result, beside)

    def _trial(
        self, target: Target, launch: Launch, best_us: float | None
    ) -> tuple[Result, dict[str, float | None]]:
        """Give the result, and the times that go beside it. Groups have to be right under both loads."""
        result = self._session.trial(target, launch, best_us)
        if result.status != Status.OK:
            return result, {}
        beside = {}
        if target.problem.groups > 1:
            skewed = self._session.trial(target, replace(launch, skewed=True), best_us)
            if skewed.status != Status.OK:
                return replace(skewed, detail=f"under a skewed load: {skewed.detail}"), {}
            beside[SKEWED_TIME] = skewed.time_us
        key = target, target.problem.loaded_groups, result.method
        if key not in self._references:
            self._references[key] = self._reference_times(target, launch, result.method)
        return result, self._references[key] | beside

    def _reference_times(self, target: Target, launch: Launch, method: str) -> dict[str, float | None]:
        """Time what all of a target's candidates are compared with."""
        times: dict[str, float | None] = {}
        loads = {VENDOR_TIME: False} | ({VENDOR_SKEWED_TIME: True} if target.problem.groups > 1 else {})
        for name, skewed in loads.items():
            result = self._session.trial(target, replace(VENDOR, skewed=skewed))
            times[name] = result.time_us if result.method == method else None
        if launch.library is not None:
            times[CONVERSION_TIME] = self._session.conversion_us(target)
        return times

    def _measure_cann(
        self, target: Target, tilings: Sequence[Tiling | None], best_us: float | None
    ) -> Iterator[Measurement]:
        """Time the stock first. The first row is the probe: a bank that misses it misses them all."""
        for tiling in sorted(tilings, key=lambda tiling: tiling is not None):
            if tiling is None:
                result = self._session.trial(target, VENDOR)
            else:
                result = bank_trials.row_trial(self._device, target, tiling, best_us)
            best_us = _least(best_us, result.time_us)
            yield self._measurement(target, tiling, result, {})
            if result.status == Status.NOT_APPLIED:
                return

    def _measurement(
        self, target: Target, tiling: Tiling | None, result: Result, beside: dict[str, float | None]
    ) -> Measurement:
        return Measurement(
            target.soc,
            target.kernel,
            target.problem,
            tiling,
            target.l2,
            result.time_us,
            result.status,
            result.samples_us,
            result.detail,
            origin=self.name,
            host=f"{socket.gethostname()}:{self._device.index}",
            toolchain=self.toolchain,
            extra={name: repr(time_us) for name, time_us in beside.items() if time_us},
            method=result.method,
        )


def toolchain(chip: Chip) -> str:
    parts = {"CANN": chip.cann, "torch_npu": chip.torch_npu}
    with suppress(SetupError):
        parts["CATLASS"] = catlass_version(catlass_headers())
    return ", ".join(f"{name} {version}" for name, version in {**parts, **chip.packages}.items())


def _least(*times_us: float | None) -> float | None:
    return min(filter(None, times_us), default=None)

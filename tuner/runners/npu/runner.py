"""Measures CATLASS candidates by compiling them, and CANN's through a temporary bank."""

import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

from db import Measurement, Status
from search_spaces import L2, FieldError, Problem, Soc, Target, Tiling
from tuner.runners.base import Runner
from tuner.runners.npu import bank_trials
from tuner.runners.npu.builds import built
from tuner.runners.npu.device import Chip, Device, DeviceError
from tuner.runners.npu.on_device.build import Compiler, SetupError, catlass_headers, headers_digest
from tuner.runners.npu.session import VENDOR, Launch, Result, Session

VENDOR_TIME = "torch_npu_us"
"""Beside each CATLASS timing, in `extra`: what torch_npu took for the problem on the same device."""


class NpuRunner(Runner):
    """With no `soc`, it takes whichever chip the device is."""

    name = "npu"
    retimes = True

    def __init__(self, soc: Soc | None, device: Device) -> None:
        self._device = device
        self._vendor_times: dict[tuple[Problem, L2], float | None] = {}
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
        if target.problem.least_bytes > self.chip.memory_bytes / 4:
            # Three processes hold them during a bank trial.
            return "its operands would take over a quarter of the device's memory"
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
        return self._measure_catlass(target, candidates, best_us)

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def _compiler(self) -> Compiler:
        return Compiler(self.chip.soc().arch)

    def _built(self, target: Target, tilings: Sequence[Tiling]) -> Iterator[tuple[Tiling, Launch | Result]]:
        try:
            yield from built(self._compiler, target, tilings)
        except SetupError as error:
            raise DeviceError(str(error)) from None

    def _measure_catlass(
        self, target: Target, tilings: Sequence[Tiling], best_us: float | None
    ) -> Iterator[Measurement]:
        for tiling, outcome in self._built(target, tilings):
            result = self._session.trial(target, outcome, best_us) if isinstance(outcome, Launch) else outcome
            best_us = _least(best_us, result.time_us)
            vendor_us = result.time_us and self._vendor_us(target)
            extra = {VENDOR_TIME: repr(vendor_us)} if vendor_us else {}
            yield self._measurement(target, tiling, result, extra)

    def _measure_cann(
        self, target: Target, tilings: Sequence[Tiling | None], best_us: float | None
    ) -> Iterator[Measurement]:
        """The stock time comes first. The first row is the probe: a bank that misses it misses them all."""
        for tiling in sorted(tilings, key=lambda tiling: tiling is not None):
            if tiling is None:
                result = self._session.trial(target, VENDOR)
            else:
                result = bank_trials.row_trial(self._device, target, tiling, best_us)
            best_us = _least(best_us, result.time_us)
            yield self._measurement(target, tiling, result, {})
            if result.status == Status.NOT_APPLIED:
                return

    def _vendor_us(self, target: Target) -> float | None:
        key = target.problem, target.l2
        if key not in self._vendor_times:
            self._vendor_times[key] = self._session.trial(target, VENDOR).time_us
        return self._vendor_times[key]

    def _measurement(
        self, target: Target, tiling: Tiling | None, result: Result, extra: dict[str, str]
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
            extra=extra,
        )


def toolchain(chip: Chip) -> str:
    versions = f"CANN {chip.cann}, torch_npu {chip.torch_npu}"
    try:
        return f"{versions}, CATLASS {headers_digest(catlass_headers())}"
    except SetupError:
        return versions


def _least(*times_us: float | None) -> float | None:
    return min(filter(None, times_us), default=None)

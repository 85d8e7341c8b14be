"""Trials of candidates in a child, which is replaced whenever one takes it down."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from db import Status
from search_spaces import Problem, Target
from tuner.runners.npu.child import ChildError, ChildHung, ChildKilled
from tuner.runners.npu.device import START_TIMEOUT_S, Chip, Device, DeviceError

TIMEOUT_S = 60.0
_SLOWEST = 2000
"""A request may also take this many times the chip's least time, which leaves room for a poor tiling."""
_COMPARED_PER_S = 1e7


@dataclass(frozen=True)
class Result:
    status: Status
    samples_us: tuple[float, ...] = ()
    detail: str = ""

    @property
    def time_us(self) -> float | None:
        return statistics.median(self.samples_us) if self.samples_us else None


@dataclass(frozen=True)
class Launch:
    """A compiled kernel and its numbers. With no library it is torch_npu's own operator."""

    library: str | None = None
    numbers: Mapping[str, int] = field(default_factory=dict)


VENDOR = Launch()


class Session:
    def __init__(self, device: Device, bank: Path, environment: Mapping[str, str] | None = None) -> None:
        self._device, self._bank, self._environment = device, bank, environment
        self._chip: Chip | None = None
        self._prepared: Problem | None = None
        self._start()

    def chip(self) -> Chip:
        """Waits until a child is ready."""
        if self._child.closed:
            self._start()
        self._chip = self._chip or self._device.open(self._child)
        return self._chip

    def check(self, target: Target, launch: Launch) -> Result:
        """Run once and compare the output."""
        self.chip()
        with self._device.locked():
            return self._check(target, launch)

    def trial(self, target: Target, launch: Launch, best_us: float | None = None) -> Result:
        """Check, and time what is right."""
        self.chip()
        with self._device.locked():
            checked = self._check(target, launch)
            if checked.status != Status.OK:
                return checked
            try:
                samples = self._child.ask("time", self._patience_s(target), l2=target.l2, best_us=best_us)
            except ChildError as error:
                return _failure(error)
        return Result(Status.OK, tuple(samples))

    def log(self) -> str:
        """CANN's log of the last check, if the child lived through it."""
        return "" if self._child.closed else self._child.log()

    def close(self) -> None:
        self._child.close()

    def _start(self) -> None:
        self._child = self._device.spawn(self._bank, self._environment)
        self._chip = self._prepared = None

    def _patience_s(self, target: Target) -> float:
        least_us = target.soc.floor_us(target.problem)
        outputs = target.problem.multiplies / target.problem.k
        return TIMEOUT_S + _SLOWEST * least_us / 1e6 + outputs / _COMPARED_PER_S

    def _prepare(self, target: Target) -> None:
        p = target.problem
        fields = p.to_fields() | {"bias_dtype": p.bias_dtype}
        try:
            self._child.ask("prepare", START_TIMEOUT_S + self._patience_s(target), problem=fields)
        except ChildError as error:
            raise DeviceError(f"the NPU cannot hold the operands of {p.key}: {error.line}") from None
        self._prepared = p

    def _load(self, library: str) -> None:
        try:
            self._child.ask("load", START_TIMEOUT_S, library=library)
        except ChildError as error:
            raise DeviceError(f"{self._device.python} cannot load a compiled kernel: {error.line}") from None

    def _check(self, target: Target, launch: Launch) -> Result:
        if self._prepared != target.problem:
            self._prepare(target)
        if launch.library is not None:
            self._load(launch.library)
        try:
            fault = self._child.ask("check", self._patience_s(target), **vars(launch))
        except ChildError as error:
            return _failure(error)
        if fault is None:
            return Result(Status.OK)
        # A kernel that writes wrong numbers may have written them over the operands too.
        self._prepared = None
        return Result(Status.WRONG_RESULT, detail=fault)


def _failure(error: ChildError) -> Result:
    if isinstance(error, ChildKilled):
        raise DeviceError(f"the host may be out of memory: {error.line}")
    return Result(Status.TIMEOUT if isinstance(error, ChildHung) else Status.CRASH, detail=str(error))

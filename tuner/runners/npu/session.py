"""Trials of candidates in a child, which is replaced whenever one takes it down."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from db import Status
from search_spaces import Problem, Target
from tuner.answers.evidence import BEST_METHOD
from tuner.runners.npu.child import ChildError, ChildHung, ChildKilled
from tuner.runners.npu.device import START_TIMEOUT_S, Chip, Device, DeviceError

TIMEOUT_S = 60.0
_SLOWEST = 2000
"""A request may also take this many times the chip's least time, which leaves room for a poor tiling."""
_COMPARED_PER_S = 1e7
_PROFILE_TIMEOUT_S = 300.0
"""CANN's own tools have to parse a profile before it can be read."""
_HOST_ERRORS = ("LaunchError", "TimingError")


@dataclass(frozen=True)
class Result:
    status: Status
    samples_us: tuple[float, ...] = ()
    detail: str = ""
    method: str = ""

    @property
    def time_us(self) -> float | None:
        return statistics.median(self.samples_us) if self.samples_us else None


@dataclass(frozen=True)
class Launch:
    """A compiled kernel and its numbers, or a Python script. With neither it is torch_npu's own operator."""

    library: str | None = None
    numbers: Mapping[str, int] = field(default_factory=dict)
    script: str | None = None
    skewed: bool = False
    """Whether a few groups get most of the rows."""


VENDOR = Launch()


def problem_fields(p: Problem) -> dict[str, Any]:
    """Give what the child's `Case` is made from."""
    return p.to_fields() | {"bias_dtype": p.bias_dtype, "loaded_groups": p.loaded_groups}


class Session:
    def __init__(self, device: Device, bank: Path, environment: Mapping[str, str] | None = None) -> None:
        self._device, self._bank, self._environment = device, bank, environment
        self._chip: Chip | None = None
        self._prepared: dict[str, Any] | None = None
        self._start()

    def chip(self) -> Chip:
        """Wait until a child is ready, and give its chip."""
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
                method = self._child.ask("method", START_TIMEOUT_S)
                patience_s = self._patience_s(target) + _PROFILE_TIMEOUT_S * (method == BEST_METHOD)
                samples = self._child.ask("time", patience_s, l2=target.l2, best_us=best_us)
            except ChildError as error:
                return _failure(error)
        return Result(Status.OK, tuple(samples), method=method)

    def method(self) -> str:
        """Find out how the child times."""
        self.chip()
        with self._device.locked():
            return str(self._ask_of_host("cannot time anything", "method"))

    def conversion_us(self, target: Target) -> float:
        """Time what a call from PyTorch does to its bias, scales and group list before a launch."""
        self.chip()
        with self._device.locked():
            self._prepare(target)
            return float(self._ask_of_host("cannot convert the operands", "time_conversions", l2=target.l2))

    def log(self) -> str:
        """Give CANN's log of the last check, if the child lived through it."""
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
        fields = problem_fields(p)
        if fields == self._prepared:
            return
        try:
            self._child.ask("prepare", START_TIMEOUT_S + self._patience_s(target), problem=fields)
        except ChildError as error:
            raise DeviceError(f"the NPU cannot hold the operands of {p.key}: {error.line}") from None
        self._prepared = fields

    def _ask_of_host(self, complaint: str, request: str, **arguments: object) -> Any:
        """Make a request that no candidate can be blamed for."""
        try:
            return self._child.ask(request, START_TIMEOUT_S, **arguments)
        except ChildError as error:
            raise DeviceError(f"{self._device.python} {complaint}: {error.line}") from None

    def _check(self, target: Target, launch: Launch) -> Result:
        self._prepare(target)
        if launch.library is not None:
            self._ask_of_host("cannot load a compiled kernel", "load", library=launch.library)
        # A script compiles in its first launch.
        patience_s = self._patience_s(target) + START_TIMEOUT_S * (launch.script is not None)
        try:
            fault = self._child.ask("check", patience_s, **vars(launch))
        except ChildError as error:
            return _failure(error)
        if fault is None:
            return Result(Status.OK)
        # A kernel that writes wrong numbers may have written them over the operands too.
        self._prepared = None
        return Result(Status.WRONG_RESULT, detail=fault)


def _failure(error: ChildError) -> Result:
    """Give the candidate's result, or raise `DeviceError` where the host is to blame."""
    if isinstance(error, ChildKilled):
        raise DeviceError(f"the host may be out of memory: {error.line}")
    if str(error).startswith(_HOST_ERRORS):
        raise DeviceError(f"this host is at fault, so nothing was recorded: {error.line}")
    if str(error).startswith("ScriptCompileError"):
        return Result(Status.COMPILE_ERROR, detail=str(error))
    return Result(Status.TIMEOUT if isinstance(error, ChildHung) else Status.CRASH, detail=str(error))

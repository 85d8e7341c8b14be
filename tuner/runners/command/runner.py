"""Builds tilings in parallel, and runs them one at a time under the device's lock."""

import math
import re
import socket
import statistics
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from db import Measurement, Status
from search_spaces import KERNELS, FieldError, InputError, Table, Target, Tiling
from search_spaces.kernels.user import KernelFile, read_kernel_file
from search_spaces.kernels.user.measure import filled, placeholders
from search_spaces.values import shown
from tuner.runners.base import Runner
from tuner.runners.command import function
from tuner.runners.command.builds import Build
from tuner.runners.command.execution import Finished, execute
from tuner.runners.command.function_child import HOST_FAULT
from tuner.runners.device_lock import device_lock, npu_name
from tuner.runners.npu.child import link_packages
from tuner.runners.npu.device import Device, DeviceError
from tuner.runners.processes import usable_cores

_METHOD = re.compile(r"^timed_by=(\w+)$", re.MULTILINE)
_MOST_BUILDS = 16
_MOST_SAMPLES = 1000
_SHORTEST_US, _LONGEST_US = 1e-6, 1e12


class CommandRunner(Runner):
    """Measures the kernel of one file. Its commands come from that file, and from nowhere else."""

    name = "command"
    retimes = runs_commands = True

    def __init__(self, file: KernelFile, device: int = 0, python: Path | None = None) -> None:
        if file.measure is None:
            raise FieldError("kernel", f"{file.path} has no [measure], so it cannot be measured")
        self.file, self._measure, self._device = file, file.measure, Device(device, python)
        self.toolchain = f"{file.kernel.name} {file.kernel.sources}"

    def refusal(self, target: Target) -> str | None:
        if target.kernel != self.file.kernel:
            return f"{self.file.path.name} describes only {self.file.kernel.name}"
        return function.refusal(target) if self._measure.function else None

    def cautions(self, target: Target) -> list[str]:
        """Say where the timings may not mean what the user takes them to."""
        cautions, stock = [], target.stock()
        if unused := self._unused(target):
            cautions.append(f"its commands do not use {', '.join(f'{{{name}}}' for name in unused)}")
        if stock and (broken := target.violations(stock)):
            reason = next(iter(broken.values()))
            cautions.append(f"there is no gain to show, as its stock tiling is not legal here: {reason}")
        return [f"{target.kernel.name}: {text}" for text in cautions]

    def _unused(self, target: Target) -> list[str]:
        """Name what varies and reaches no command, since the timings then say nothing about it."""
        if self._measure.function:
            return []
        fields = [pair.partition("=")[0] for pair in target.problem.key.split(",")[1:]]
        used = placeholders(self._measure.build + self._measure.run)
        device = ["device"] if self._device.index and target.soc.is_npu else []
        varied = *_free_knobs(target, used), "m", "n", "k", *fields, *device
        return [name for name in varied if name not in used]

    def measure(
        self, target: Target, tilings: Sequence[Tiling | None], best_us: float | None = None
    ) -> Iterator[Measurement]:
        candidates = [tiling for tiling in tilings if tiling is not None]
        for tiling in candidates:
            if broken := target.violations(tiling):
                raise FieldError("tiling", f"would not be safe to run: {'; '.join(broken.values())}")
        for tiling, build, failed in self._built(target, candidates):
            with device_lock(npu_name(self._device.index) if target.soc.is_npu else target.soc.name):
                result = self._trial(target, tiling, build, failed, best_us)
            if self._measure.digest() != self.file.kernel.sources:
                raise DeviceError(
                    f"the sources of {self.file.path} changed while it was being measured: run this again, "
                    "and keep what the commands write out of `sources`"
                )
            yield result

    def renewed(self) -> "CommandRunner":
        """Read the file again. Raises `DeviceError` if it is not the version that the database has."""
        name = self.file.kernel.name
        try:
            file = read_kernel_file(self.file.path)
        except InputError as error:
            raise DeviceError(str(error)) from None
        own, stored = (
            (each.name, each.own_versions, {*each.knob_names}) for each in (file.kernel, KERNELS[name])
        )
        if own != stored:
            raise DeviceError(
                f"{file.path} has other sources, commands or knobs than the {name} that was stored last: "
                "give every host the same files, and start this worker again"
            )
        self.close()
        return CommandRunner(file, self._device.index, self._device.python)

    def close(self) -> None:
        if "_packages" in vars(self):
            self._packages.cleanup()

    @cached_property
    def _packages(self) -> tempfile.TemporaryDirectory[str]:
        folder = tempfile.TemporaryDirectory(prefix="tilewright-")
        link_packages(Path(folder.name))
        return folder

    def _values(self, target: Target, tiling: Tiling) -> dict[str, object]:
        """Give what each placeholder but `{out}` stands for."""
        p, soc = target.problem, target.soc
        chip = {"soc": soc.name, "cube_cores": soc.cube_cores, "l2": target.l2}
        host = {"device": self._device.index, "python": self._device.python}
        return {**p.to_fields(), "active_groups": p.loaded_groups, **chip, **host, **tiling}

    def _built(
        self, target: Target, tilings: Sequence[Tiling]
    ) -> Iterator[tuple[Tiling, Build | None, Finished | None]]:
        """Give each tiling once it is built, with the build's result if that failed."""
        if "out" not in placeholders(self._measure.build):
            yield from ((tiling, None, None) for tiling in tilings)
            return
        sharing = defaultdict(list)
        for tiling in tilings:
            sharing[Build.of(self._measure, self.file.kernel.sources, self._values(target, tiling))].append(
                tiling
            )
        cancelled = threading.Event()
        with ThreadPoolExecutor(min(max(usable_cores(), 2), _MOST_BUILDS)) as pool:
            try:
                builds = {pool.submit(build.make, cancelled): build for build in sharing}
                if not target.soc.is_npu:
                    wait(builds)  # A compiler would take the processor from what is being timed.
                for done in as_completed(builds):
                    with self._starting("build"):
                        failed = done.result()
                    yield from ((tiling, builds[done], failed) for tiling in sharing[builds[done]])
            finally:
                cancelled.set()
                pool.shutdown(cancel_futures=True)

    def _trial(
        self,
        target: Target,
        tiling: Tiling,
        build: Build | None,
        failed: Finished | None,
        best_us: float | None,
    ) -> Measurement:
        measure = self._measure
        values = self._values(target, tiling) | {"out": build.out if build else ""}
        host = f"{socket.gethostname()}:{self._device.index}"
        about = target.soc, target.kernel, target.problem, tiling, target.l2
        blank = Measurement(*about, None, origin=self.name, host=host, toolchain=self.toolchain)
        if measure.build and build is None:
            # With no {out} it builds in place, so nothing may come between the build and its run.
            with self._starting("build"):
                built = execute(filled(measure.build, values), measure.folder, measure.build_timeout_s)
            failed = None if built.exit_status == 0 else built
        if failed:
            status = Status.TIMEOUT if failed.exit_status is None else Status.COMPILE_ERROR
            return replace(blank, status=status, detail=failed.report(f"`build` {failed.ending}"))
        if measure.function:
            return self._function_trial(measure.function, blank, target, tiling, best_us)
        command = filled(measure.run, values)
        if build and command[0].startswith(str(build.out)) and not Path(command[0]).exists():
            detail = f"`build` exited with status 0, but did not write {measure.run[0]}"
            return replace(blank, status=Status.COMPILE_ERROR, detail=detail)
        with self._starting("run"):
            ran = execute(command, measure.folder, measure.timeout_s)
        return _result(blank, "`run`", ran, measure.time)

    def _function_trial(
        self,
        named: tuple[str, str],
        blank: Measurement,
        target: Target,
        tiling: Tiling,
        best_us: float | None,
    ) -> Measurement:
        device, packages = self._device, Path(self._packages.name)
        command = function.command(named, device.python, packages, device.index, target, tiling, best_us)
        with self._starting("function"):
            ran = execute(command, self._measure.folder, self._measure.timeout_s)
        if ran.exit_status == HOST_FAULT:
            raise DeviceError(ran.report(f"{device.python} cannot set up {target.soc.name}"))
        method = _METHOD.search(ran.output)
        return _result(replace(blank, method=method[1] if method else ""), "`function`", ran, function.TIME)

    @contextmanager
    def _starting(self, key: str) -> Iterator[None]:
        """Blame the host for a program that cannot be started, so that no tiling is marked as failed."""
        try:
            yield
        except OSError as error:
            reason = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
            raise DeviceError(f"{self.file.path}: measure.{key} cannot be started: {reason}") from None


def _free_knobs(target: Target, used: set[str]) -> list[str]:
    """Name the knobs that vary among candidates which are the same in all knobs that the commands use."""
    kernel, p, soc = target.kernel, target.problem, target.soc
    tables = [kernel.seeds(p, soc)]
    tables += [move(p, soc, tables[0].take(slice(-8, None))) for move in kernel.moves]
    table = target.keep_legal(Table.join(tables))

    def variety(names: set[str]) -> int:
        return len(Table({"": 0, **{name: table.columns[name] for name in names}}).distinct())

    told = used.intersection(kernel.knob_names)
    return [name for name in kernel.knob_names if name not in told and variety(told | {name}) > variety(told)]


def _result(blank: Measurement, name: str, ran: Finished, pattern: re.Pattern[str]) -> Measurement:
    """Read a command's exit status and output. `blank` says what was measured."""

    def failure(status: Status, what_happened: str) -> Measurement:
        return replace(blank, status=status, detail=ran.report(f"{name} {what_happened}"))

    if ran.exit_status is None:
        return failure(Status.TIMEOUT, ran.ending)
    if ran.said_wrong_result:
        return failure(Status.WRONG_RESULT, "gave a wrong result")
    if ran.exit_status != 0:
        return failure(Status.CRASH, ran.ending)
    texts = pattern.findall(ran.output)[-_MOST_SAMPLES:]
    if not texts:
        return failure(Status.CRASH, "printed no time: expected time_us=12.3, or a match of `time`")
    if nonsense := [text for text in texts if not _SHORTEST_US < _number(text) < _LONGEST_US]:
        return failure(Status.CRASH, f"printed {shown(nonsense[0])}, which is not a time")
    samples_us = tuple(map(float, texts))
    return replace(blank, time_us=statistics.median(samples_us), samples_us=samples_us)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan

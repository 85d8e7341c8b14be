"""Checks a host step by step, as far as the first step that fails."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from db import Status
from search_spaces import KERNELS, InputError, Problem, Soc, Target
from search_spaces.soc import ARCH_A2
from tilewright_client._npu.build import Compiler, SetupError, cann_home, catlass_headers, catlass_release
from tuner.runners.npu import npu_present
from tuner.runners.npu.builds import built
from tuner.runners.npu.device import Device
from tuner.runners.npu.session import TIMEOUT_S, VENDOR, Launch, Result, Session

LEAST_CATLASS = (1, 6, 0)
"""The first release that has every header that the device templates include."""
_LEAST_CATLASS_TEXT = ".".join(map(str, LEAST_CATLASS))
_PROBE = Problem(200, 300, 264, trans_b=True)
"""Its rows are unaligned, so on A2 the vector cores pad them and the sync address is put to use."""
_FAULTS = (InputError, SetupError, OSError, subprocess.SubprocessError)
_FIXES = {
    "driver": "Install the Ascend driver. A container needs /dev/davinci*, /dev/devmm_svm and /dev/hisi_hdc.",
    "CANN": "Run `source /usr/local/Ascend/ascend-toolkit/set_env.sh`, or that of your own installation.",
    "torch_npu": "Pass --python with a Python that has torch and the torch_npu made for this CANN, "
    "and --device with an NPU that `npu-smi info` lists.",
    "SoC": "Pass this chip's name to --soc. `tilewright socs` lists those that are known.",
    "operator": "Install CANN's operator package (kernels, or ops) for this chip, of the toolkit's version.",
    "CATLASS": f"Set CATLASS_HOME to a checkout of CATLASS {_LEAST_CATLASS_TEXT} or later. "
    "Tuning with `--kernel cann` works without it.",
    "kernel": "Use a CATLASS that supports this CANN (8.5 or later; 9.0 for Ascend 950), "
    "and check that its example 00 builds and runs.",
}


@dataclass(frozen=True)
class Step:
    name: str
    ok: bool
    detail: str
    fix: str | None = None


@dataclass(frozen=True)
class Host:
    """A device that works, and a session on it that has no bank."""

    soc: Soc
    device: Device
    stock: Session


def examine(
    index: int, python: Path | None, wanted: Soc | None, last_steps: Callable[[Host], Iterator[Step]]
) -> Iterator[Step]:
    """Take the steps that every use of a device needs, and then `last_steps`."""
    with ExitStack() as stack:
        name = "driver"
        try:
            yield Step(name, True, _driver())
            name = "CANN"
            yield Step(name, True, str(cann_home()))
            name = "torch_npu"
            device = Device(index, python)
            no_bank = Path(stack.enter_context(TemporaryDirectory()))
            session = stack.enter_context(closing(Session(device, no_bank)))
            chip = session.chip()
            yield Step(name, True, f"{chip.torch_npu} on CANN {chip.cann}, in {device.python}")
            name = "SoC"
            soc = chip.soc(wanted)
            yield Step(name, True, f"NPU {index} is an {soc.name} with {soc.cube_cores} cube cores")
            name = "operator"
            result = session.trial(Target(soc, KERNELS["cann.matmul"], _PROBE), VENDOR)
            yield Step(name, True, _verified("torch.matmul", result))
        except _FAULTS as error:
            yield Step(name, False, str(error), _FIXES[name])
            return
        yield from last_steps(Host(soc, device, session))


def catlass_steps(host: Host) -> Iterator[Step]:
    kernel = KERNELS["catlass.optimized" if host.soc.arch == ARCH_A2 else "catlass.basic"]
    target = Target(host.soc, kernel, _PROBE)
    name = "CATLASS"
    try:
        if reason := kernel.refusal(_PROBE, host.soc):
            raise SetupError(f"CATLASS {reason}")
        compiler = Compiler(host.soc.arch)
        if catlass_release(catlass_headers()) < LEAST_CATLASS:
            raise SetupError(f"this CATLASS ({compiler.catlass}) is older than {_LEAST_CATLASS_TEXT}")
        yield Step(name, True, f"{compiler.catlass}, compiled by {compiler.command[0]}")
        name = "kernel"
        [(_, outcome)] = built(lambda: compiler, target, [target.stock() or {}])
        result = host.stock.trial(target, outcome) if isinstance(outcome, Launch) else outcome
        yield Step(name, True, _verified(kernel.name, result))
    except _FAULTS as error:
        yield Step(name, False, str(error), _FIXES[name])


def _driver() -> str:
    tool = shutil.which("npu-smi")
    if tool is None:
        # Containers often have the devices without the tool.
        if npu_present():
            return "/dev/davinci_manager is present"
        raise SetupError("there is no /dev/davinci_manager, and no npu-smi on PATH")
    done = subprocess.run([tool, "info"], capture_output=True, text=True, errors="replace", timeout=TIMEOUT_S)
    if done.returncode != 0:
        raise SetupError(f"`npu-smi info` failed: {(done.stdout + done.stderr).strip()}")
    return "`npu-smi info` answers"


def _verified(what: str, result: Result) -> str:
    if result.status != Status.OK:
        raise SetupError(f"{what}: {result.status}: {result.detail}")
    return f"{what} gives the right {_PROBE.shape} product, in {result.time_us:.1f} us by {result.method}"

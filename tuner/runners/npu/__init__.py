"""The runner that measures on an NPU."""

from pathlib import Path

from search_spaces import FieldError, Soc
from tuner.runners.base import Runner


def npu_present() -> bool:
    return Path("/dev/davinci_manager").exists()


def open_npu_runner(soc: Soc | None, device: int, python: Path | None) -> Runner:
    from tuner.runners.npu.device import Device, DeviceError
    from tuner.runners.npu.runner import NpuRunner

    try:
        return NpuRunner(soc, Device(device, python))
    except DeviceError as error:
        raise FieldError("runner", f"{error} (`tilewright doctor` names the fix)") from None

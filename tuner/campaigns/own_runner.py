"""Opens a worker's own runner, and finds the SoC that it serves."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from search_spaces import SOCS, FieldError, Soc, get_soc
from tuner.runners import Runner, RunnerOptions, open_runner
from tuner.runners.npu import npu_present
from tuner.runners.npu.device import Chip, Device, DeviceError


def open_own_runner(options: RunnerOptions, soc: Soc | None) -> tuple[Runner, Soc | None]:
    """With no `soc`, a device serves its own, and the other runners serve any."""
    named = (options.name or "").strip().lower()
    if options.replay is None and (named == "npu" or (not named and npu_present())):
        chip = _probe(options)
        soc = (soc or get_soc(chip.name)).limited(chip.cube_cores or None)
    # Only a device cares which SoC it is opened for.
    return open_runner(options, soc or next(iter(SOCS.values()))), soc


def _probe(options: RunnerOptions) -> Chip:
    device = Device(options.device, options.python)
    with TemporaryDirectory() as no_bank, closing(device.spawn(Path(no_bank))) as child:
        try:
            return device.open(child)
        except DeviceError as error:
            raise FieldError("runner", f"{error} (`tilewright doctor` names the fix)") from None

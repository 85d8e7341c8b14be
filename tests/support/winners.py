"""Stores measurements as the `npu` runner would."""

from db import Measurement
from tuner.answers import recording
from tuner.runners.npu.runner import VENDOR_TIME

TOOLCHAIN = "CANN 8.5.0, torch_npu 2.9.0"


def record(db, case, time_us=10, vendor_us=1e6, *, toolchain=TOOLCHAIN, method="", extra=None, **knobs):
    """By default the stock tiling wins by more than any call can cost."""
    beside = ({VENDOR_TIME: vendor_us} if vendor_us else {}) | (extra or {})
    row = Measurement(
        case.soc,
        case.kernel,
        case.problem,
        case.stock() and case.stock() | knobs,
        "cold",
        time_us,
        toolchain=toolchain,
        method=method,
        extra={name: str(value) for name, value in beside.items()},
    )
    with db.write() as connection:
        recording.record(connection, [row])

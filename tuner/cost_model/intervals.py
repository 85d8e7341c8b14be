"""How far a prediction may be off: 80% of timings should lie within a factor of exp(half-width) of it.

A *spread* is that half-width for a long kernel. Short ones stray more, since the launch is a large part of
them and is counted differently by each way of timing.
"""

from collections.abc import Mapping
from math import exp, hypot

import numpy as np

from search_spaces import Target
from search_spaces.table import Floats
from tuner.cost_model.parameters import ShippedFit

COVERAGE = 0.8
FEW_TIMINGS = 20
_SHORT_US = 30.0
_LEAST_SPREAD = 0.02
"""Two runs on one device differ by about this much."""
_UNTIMED_KERNEL, _UNTIMED_CHIP, _UNTIMED_ARCHITECTURE = 0.2, 0.08, 0.45
"""Spreads where there is no evidence. The first is about what a source shows when all of it is held out."""
_ESTIMATED_TILING = 0.1
"""More where closed code may have run another tiling than the one that was predicted."""


def spread_of(predicted_us: Floats, measured_us: Floats) -> float:
    """Work out a spread from held-out predictions. The fewer they are, the more of them it holds."""
    errors = np.abs(np.log(predicted_us / measured_us)) / _widening(predicted_us)
    share = min(COVERAGE * (1 + 1 / len(errors)), 1)
    return round(max(float(np.quantile(errors, share)), _LEAST_SPREAD), 4)


def interval_of(
    target: Target, time_us: float, fit: ShippedFit, calibrated: Mapping[str, float], *, estimated: bool
) -> tuple[float, float]:
    """Give the interval's ends. `calibrated` holds the spreads of the kernels that the user timed."""
    spread = calibrated.get(target.kernel.name) or _shipped_spread(target, fit, bool(calibrated))
    factor = exp(hypot(spread * float(_widening(np.array(time_us))), _ESTIMATED_TILING * estimated))
    return max(time_us / factor, min(target.soc.peak_us(target.problem), time_us)), time_us * factor


def _shipped_spread(target: Target, fit: ShippedFit, chip_is_calibrated: bool) -> float:
    kernel = target.kernel.name
    if not fit.kernels and not chip_is_calibrated:
        return _UNTIMED_ARCHITECTURE
    # A kernel's own spread takes over from the guess as its timings grow in number.
    trust = min(fit.kernels.get(kernel, 0) / FEW_TIMINGS, 1)
    spread = trust * fit.spreads.get(kernel, 0) + (1 - trust) * _UNTIMED_KERNEL
    chip_is_timed = chip_is_calibrated or fit.socs.get(target.soc.name, 0) >= FEW_TIMINGS
    return spread if chip_is_timed else hypot(spread, _UNTIMED_CHIP)


def _widening(time_us: Floats) -> Floats:
    return 1 + _SHORT_US / (_SHORT_US + time_us)

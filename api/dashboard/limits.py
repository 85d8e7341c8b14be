"""How near a time comes to what the chip can do: the cubes' peak, or the memory's bandwidth."""

import math
from dataclasses import dataclass
from typing import Literal

from search_spaces import Problem, Soc, Target


@dataclass(frozen=True)
class Share:
    value: float
    of: Literal["peak", "bandwidth"]


def limits_us(soc: Soc, problem: Problem) -> tuple[float, float]:
    """Give the least times that the cubes and the memory allow, or zeros where the rates are unknown.

    A user's kernel can run on `cpu`, or on a type that the chip has no cube for.
    """
    if not soc.is_npu or ("tf32" if problem.tf32 else problem.dtype) not in soc.multiplies_per_cycle:
        return 0.0, 0.0
    return soc.peak_us(problem), soc.memory_us(problem)


def share_of_limit(target: Target, time_us: float) -> Share | None:
    """Give the share of the limit that bounds the problem, where the limit and the time are known."""
    peak_us, memory_us = limits_us(target.soc, target.problem)
    if not peak_us or math.isinf(time_us):
        return None
    return Share(max(peak_us, memory_us) / time_us, "bandwidth" if memory_us > peak_us else "peak")

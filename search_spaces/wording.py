"""Problems, tilings and times in few characters, the same on the command line and on the dashboard."""

import math

from search_spaces import Kernel, Problem, Tiling


def problem_text(problem: Problem) -> str:
    """Such as `4096x1024x2048 bf16 NT bias`."""
    layout = "".join("T" if transposed else "N" for transposed in (problem.trans_a, problem.trans_b))
    pairs = (pair.partition("=") for pair in problem.key.split(",")[1:])
    rest = [
        name if getattr(problem, name) is True else f"{name}={value}"
        for name, _, value in pairs
        if name not in ("dtype", "trans_a", "trans_b")
    ]
    return " ".join([problem.shape, problem.dtype, layout, *rest])


def tiling_text(tiling: Tiling | None, kernel: Kernel) -> str:
    """Name the knobs that matter most. `--json` has them all."""
    if tiling is None or tiling.keys() != set(kernel.knob_names):
        return knobs_text(tiling)
    return kernel.describe(tiling)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def time_text(time_us: float | None) -> str:
    return "" if time_us is None or math.isinf(time_us) else f"{time_us:,.1f}"


def gain_text(stock_us: float | None, time_us: float) -> str:
    return "" if stock_us is None else f"{stock_us / time_us:.2f}x"


def knobs_text(tiling: Tiling | None) -> str:
    """Every knob, as `explain --tiling` takes them."""
    return " ".join(f"{name}={value}" for name, value in tiling.items()) if tiling else "keep the vendor's"

"""Problems, tilings and times in few characters, the same on the command line and on the dashboard."""

from search_spaces import Problem, Tiling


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


def tiling_text(tiling: Tiling | None) -> str:
    """The knobs that matter most. `--json` has them all."""
    if tiling is None:
        return "keep the vendor's"
    if "swizzle_offset" in tiling:
        text = "{l1_m}x{l1_n}x{l1_k}/{l0_k} swizzle {swizzle_offset},{swizzle_direction} cores {cores}"
        text += " split {split_k}" * (tiling["split_k"] > 1) + " serial {serial}" * ("serial" in tiling)
    elif "baseM" in tiling:
        text = "{baseM}x{baseN}x{baseK} steps {stepKa},{stepKb} cores {usedCoreNum}"
        text += " template {tilingEnable}" * (tiling.get("tilingEnable", 0) > 1)
    else:
        return " ".join(f"{name}={value}" for name, value in tiling.items() if value != 1)
    return text.format_map(tiling)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def time_text(time_us: float | None) -> str:
    return "" if time_us is None else f"{time_us:,.1f}"


def gain_text(stock_us: float | None, time_us: float) -> str:
    return "" if stock_us is None else f"{stock_us / time_us:.2f}x"


def knobs_text(tiling: Tiling | None) -> str:
    """Every knob, as `explain --tiling` takes them."""
    return " ".join(f"{name}={value}" for name, value in tiling.items()) if tiling else tiling_text(None)

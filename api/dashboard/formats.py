"""Numbers as the pages show them."""

import time


def duration(time_us: float) -> str:
    for unit, size_us in (("h", 3600e6), ("min", 60e6), ("s", 1e6), ("ms", 1e3)):
        if time_us >= size_us:
            value = time_us / size_us
            return f"{value:,.{1 if value >= 10 else 2}f} {unit}"
    return f"{time_us:.1f} µs"


def span(seconds: float) -> str:
    """Word a stretch of wall time as coarsely as a person would say it."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def ago(moment: float) -> str:
    return f"{span(time.time() - moment)} ago"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}"


def count(number: float, noun: str = "") -> str:
    return f"{number:,.0f} {noun}{'s' * (bool(noun) and number != 1)}".rstrip()


def tick(value: float) -> str:
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= size and value % size == 0:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def core_colour(core: int | None, cores: int) -> str:
    """Give a core its colour. One sweep of hue is one wave of tasks. Neighbours also differ in lightness."""
    return "#a9b0ba" if core is None else f"hsl({175 + 235 * core / cores:.0f} 44% {68 + core % 2 * 7}%)"

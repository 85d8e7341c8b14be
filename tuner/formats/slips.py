"""Slips in a file of timings that would spoil answers: a wrong unit, and tile sizes under other names."""

import re
from functools import cache

from db import Measurement
from search_spaces import FieldError, InputError, Kernel
from search_spaces.values import shown
from tuner.formats.sheets import Row, column_key

_TILE = "(?:tiles?|tiling|blocks?|blk|base|singlecore|l[01][abc]?|cta|wg)"
_TILE_COLUMN = re.compile(
    rf"(?:{_TILE}+(?:size|shape|dim)?|[bt])[mnk](?:size|l[01])?"
    rf"|(?:tile|block)(?:size)?(?:[xyz]|rows|cols|columns|width|height|depth)"
    rf"|[mnk](?:{_TILE}+(?:size)?|[01]|per(?:block|core))"
    rf"|(?:l[01])?(?:tiles?|tiling)(?:l[01])?(?:sizes?|shape)?|(?:l[01]|block)(?:size|shape)|l[01]"
)
_UNITS = (("milliseconds", 1e3), ("seconds", 1e6))


def check_time(m: Measurement, column: str = "time_us") -> None:
    """Refuse a time that is shorter than the chip's cubes need for the multiplications alone."""
    if m.time_us is None or not m.soc.is_npu or m.problem.dtype not in m.soc.multiplies_per_cycle:
        return
    peak_us = m.soc.peak_us(m.problem)
    if m.time_us < peak_us:
        unit, factor = next((unit for unit in _UNITS if m.time_us * unit[1] >= peak_us), _UNITS[-1])
        raise FieldError(
            column,
            f"{m.time_us:g} us is faster than {m.soc.name} can be: {m.problem.shape} {m.problem.dtype} takes "
            f"{peak_us:,.4g} us at its cubes' peak. The unit is microseconds; if this is {unit}, write "
            f"{m.time_us * factor:.10g}. Otherwise check the shape, the type and the chip",
        )


def check_tile_columns(row: Row, kernel: Kernel) -> None:
    """Refuse a row whose tile sizes would be ignored, which would store it as the stock tiling."""
    strangers = [name for name in _strange_tiles(tuple(row), kernel.knob_names) if row[name]]
    if strangers:
        raise InputError(
            f"the file has no tile column of {kernel.name}, but has {', '.join(map(shown, strangers))}, so "
            f"the row would be stored as the stock tiling. The expected columns are "
            f"{', '.join(kernel.knob_names)}: rename the file's, or add the expected ones empty"
        )


@cache
def _strange_tiles(header: tuple[str, ...], knobs: tuple[str, ...]) -> list[str]:
    """Give the columns that look like tile sizes, if none of the kernel's own is there."""
    own = {column_key(name) for name in knobs}
    own_tiles = set(filter(_TILE_COLUMN.fullmatch, own)) or own
    if own_tiles & set(map(column_key, header)):
        return []
    return [name for name in header if _TILE_COLUMN.fullmatch(re.sub(r"\W", "", column_key(name)))]

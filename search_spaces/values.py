"""Single values as people write them in options, query strings and spreadsheets."""

import math
import re
from collections.abc import Mapping

from search_spaces.errors import FieldError

_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n", "off"), False),
}
# Three zeros after the point are left out: "4.000" is four thousand in half of the world.
_WHOLE = re.compile(r"([+-]?[0-9]{1,18})(?:[.,](?:0{1,2}|0{4,}))?")


def shown(value: object) -> str:
    """A user's value, quoted and cut to a length that fits a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def parse_int(field: str, value: object) -> int:
    match = _WHOLE.fullmatch(str(value).strip())
    if match is None:
        raise FieldError(field, f"{shown(value)} is not a whole number in plain digits")
    return int(match[1])


def parse_counts(field: str, value: object) -> tuple[int, ...]:
    """Read whole numbers that commas or spaces separate, such as `1,16,4096`.

    `1,024` is refused: no count starts with a zero, so that comma marks thousands.
    """
    text = str(value).strip()
    parts = re.findall(r"[^,;，\s]+", text)  # noqa: RUF001
    if any(re.fullmatch("0[0-9]+", part) for part in parts):
        reason = "has a thousands separator; write 1024 for 1,024, and put commas between the counts"
        raise FieldError(field, f"{shown(text)} {reason}")
    return tuple(parse_int(field, part) for part in parts)


def parse_positive(field: str, value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise FieldError(field, f"{shown(value)} is not a positive number with a decimal point")
    return number


def parse_flag(field: str, value: object) -> bool:
    flag = _FLAGS.get(str(value).strip().lower())
    if flag is None:
        raise FieldError(field, f"{shown(value)} is neither true nor false")
    return flag


def parse_choice(field: str, value: object, spellings: Mapping[str, str]) -> str:
    """The canonical name that `spellings` gives the value, whatever its case and separators."""
    name = spellings.get(re.sub(r"[ -]+", "_", str(value).strip().lower()))
    if name is None:
        raise FieldError(
            field, f"{shown(value)} is not one of {', '.join(dict.fromkeys(spellings.values()))}"
        )
    return name

"""Checks on the values of a TOML file. Each error gives the key and what was expected."""

from collections.abc import Collection
from typing import Any

from search_spaces.errors import FieldError
from search_spaces.values import shown


def expected(key: str, what: str, found: object) -> FieldError:
    return FieldError(
        key, f"expected {what}, " + ("and it is missing" if found is None else f"not {shown(found)}")
    )


def table(key: str, value: object, names: Collection[str] | None = None) -> dict[str, Any]:
    """Check for a table, whose keys are among `names` where those are given. The file itself has no key."""
    if not isinstance(value, dict):
        raise expected(key, f"a table, under [{key}]", value)
    for name in value:
        if names is not None and name not in names:
            reason = f"is an unknown key: expected one of {', '.join(names)}"
            raise FieldError(f"{key}.{name}".removeprefix("."), reason)
    return value


def text(key: str, value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise expected(key, what, value)
    return value


def texts(key: str, value: object, what: str) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(each, str) and "\0" not in each for each in value):
        raise expected(key, what, value)
    return tuple(value)


def whole_number(key: str, value: object) -> int:
    if type(value) is not int or abs(value) >= 2**31:
        raise expected(key, "a whole number below 2^31", value)
    return value

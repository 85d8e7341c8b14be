"""A problem's fields and its key, as the service has them."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

MAX_DIMENSION = 2**30
_DEFAULTS: dict[str, Any] = {
    "batch": 1,
    "bias": False,
    "dtype": "fp16",
    "format_a": "nd",
    "format_b": "nd",
    "format_c": "nd",
    "groups": 1,
    "ib_share": "none",
    "intra_block": False,
    "out_dtype": "",
    "quant": "none",
    "sparse": False,
    "tf32": False,
    "trans_a": False,
    "trans_b": False,
    "weight_dtype": "",
}
"""In the order of a key."""

Spellings = Mapping[str, Mapping[str, str]]


def canonical(given: Mapping[str, Any], spellings: Spellings) -> dict[str, Any]:
    """Every field, checked. Words that `spellings` does not cover are left for the service to judge."""
    problem = {**_DEFAULTS}
    for name, value in given.items():
        if name not in _DEFAULTS and name not in ("m", "n", "k", "active_groups"):
            raise TypeError(f"{name!r} is not a field of a problem")
        if value is not None or name not in _DEFAULTS:
            problem[name] = _checked(name, value, spellings)
    problem["out_dtype"] = problem["out_dtype"] or _default_out_dtype(problem)
    if problem["weight_dtype"] == problem["dtype"]:
        problem["weight_dtype"] = ""
    return problem


def key_of(problem: Mapping[str, Any]) -> str:
    return ",".join(["{m}x{n}x{k}".format_map(problem), *_off_default(problem)])


def kind_of(problem: Mapping[str, Any]) -> str:
    """What a snapshot files a fallback under."""
    return ",".join(
        _off_default({**problem, **{name: min(problem[name], 2) for name in ("batch", "groups")}})
    )


def _off_default(problem: Mapping[str, Any]) -> list[str]:
    defaults = {**_DEFAULTS, "out_dtype": _default_out_dtype(problem)}
    changed = ((name, problem[name]) for name, default in defaults.items() if problem[name] != default)
    return [f"{name}={1 if value is True else value}" for name, value in changed]


def _default_out_dtype(problem: Mapping[str, Any]) -> str:
    dtype: str = problem["dtype"]
    if dtype in ("fp16", "bf16", "fp32"):
        return dtype
    return "int32" if dtype in ("int8", "int4") and problem["quant"] == "none" else "bf16"


def _checked(name: str, value: Any, spellings: Spellings) -> object:
    default = _DEFAULTS.get(name, 1)
    if isinstance(default, bool):
        if value not in (True, False):
            raise ValueError(f"{name}: {value!r} is neither True nor False")
        return bool(value)
    if isinstance(default, int):
        number, least = operator.index(value), 0 if name == "active_groups" else 1
        if not least <= number <= MAX_DIMENSION:
            raise ValueError(f"{name}: must be from {least} to {MAX_DIMENSION:,}, not {number}")
        return number
    word = str(value).strip().lower()
    if name not in spellings or (not word and not default):
        return word
    if word not in spellings[name]:
        raise ValueError(
            f"{name}: {word!r} is not one of {', '.join(dict.fromkeys(spellings[name].values()))}"
        )
    return spellings[name][word]

"""What a kernel file says apart from `[measure]`. The database keeps this part, and it holds no command."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from search_spaces.errors import FieldError
from search_spaces.kernel import Kernel
from search_spaces.kernels.user import checks
from search_spaces.kernels.user.expressions import CHIP_NAMES, PROBLEM_NAMES, Expression
from search_spaces.problem import Problem
from search_spaces.registry import BUILT_IN_FAMILIES, KERNELS
from search_spaces.soc import SOCS
from search_spaces.table import Table, Tiling

KEYS = ("name", "like", "rules", "knobs", "stock", "as")
_MOST_KNOBS = 64
_KNOB_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_COLUMNS = "soc kernel l2 time_us status detail samples_us origin host toolchain method max_cores vendor_us"
_TAKEN = (*PROBLEM_NAMES, *CHIP_NAMES, *_COLUMNS.split(), "active_groups", "out", "device", "python")
"""A knob is a name in rules, a placeholder in commands and a column of a measurement CSV."""


@dataclass(frozen=True)
class Definition:
    document: Mapping[str, Any]
    """The keys as they were written, from which `parse` gives the rest again."""
    name: str
    like: Kernel | None
    values: Mapping[str, tuple[int, ...]]
    """What each knob under `[knobs]` may be."""
    mapping: Mapping[str, Expression]
    """`[as]`: knobs of `like`, in terms of the file's own."""
    knob_names: tuple[str, ...]
    rules: tuple[Expression, ...]
    stock: Tiling
    """What `[stock]` states. With `like` that may be only some knobs."""

    @classmethod
    def parse(cls, document: Mapping[str, Any]) -> "Definition":
        checks.table("", document, KEYS)
        name = checks.text("name", document.get("name"), 'family.name, such as "acme.gemm"')
        like = _like(document["like"]) if "like" in document else None
        values = _values(document.get("knobs", {}))
        mapping = _mapping(document.get("as", {}), like, values)
        inherited = like.knob_names if like and not mapping else ()
        knobs = tuple(dict.fromkeys([*inherited, *values]))
        if not 1 <= len(knobs) <= _MOST_KNOBS:
            raise FieldError("knobs", f"expected 1 to {_MOST_KNOBS} knobs, such as block_m = [32, 64]")
        _check_names(knobs)
        texts = checks.texts("rules", document.get("rules", []), 'a list, such as ["m % block_m == 0"]')
        rules = tuple(
            Expression(f"rules[{place}]", text, knobs, is_condition=True) for place, text in enumerate(texts)
        )
        stock = _stock(document.get("stock", {}), knobs, values, like)
        for rule in rules:
            # A rule on the problem too may rightly rule out the stock tiling for some shapes.
            if (
                rule.knobs
                and rule.names <= stock.keys()
                and not rule.value(Problem(1, 1, 1), SOCS["cpu"], stock)
            ):
                raise FieldError("stock", f"expected a tiling that meets the rule `{rule.text}`")
        return cls(document, name, like, values, mapping, knobs, rules, stock)


def _like(value: object) -> Kernel:
    built_in = {name: kernel for name, kernel in KERNELS.items() if kernel.family in BUILT_IN_FAMILIES}
    if not isinstance(value, str) or value not in built_in:
        raise checks.expected("like", f"one of {', '.join(built_in)}", value)
    return built_in[value]


def _values(knobs: object) -> dict[str, tuple[int, ...]]:
    values = {}
    for name, listed in checks.table("knobs", knobs).items():
        key = f"knobs.{name}"
        if name in KEYS and not (isinstance(listed, list) and all(type(each) is int for each in listed)):
            raise FieldError(key, f"expected `{name}` at the top of the file, before [knobs]")
        if not isinstance(listed, list) or not listed:
            raise checks.expected(key, "a list of whole numbers, such as [32, 64]", listed)
        values[name] = tuple(dict.fromkeys(checks.whole_number(key, value) for value in listed))
    return values


def _check_names(knobs: tuple[str, ...]) -> None:
    taken = {_as_column(name): name for name in _TAKEN}
    for name in knobs:
        if not _KNOB_NAME.fullmatch(name) or keyword.iskeyword(name) or name in dir(Table({})):
            raise checks.expected(f"knobs.{name}", "a name such as block_m, and no reserved word", name)
        if other := taken.get(_as_column(name)):
            raise FieldError(f"knobs.{name}", f"expected a name of its own: `{other}` is taken")
        taken[_as_column(name)] = name


def _as_column(name: str) -> str:
    """Spell a name as a spreadsheet's heading is matched: without case or separators."""
    return name.lower().replace("_", "")


def _mapping(given: object, like: Kernel | None, values: Mapping[str, object]) -> dict[str, Expression]:
    if like is None:
        if given:
            raise FieldError("as", "expected `like` too, since [as] sets that kernel's knobs")
        return {}
    mapping = {}
    for name, value in checks.table("as", given, like.knob_names).items():
        what = 'arithmetic on your knobs, such as "block_m"'
        text = str(value) if type(value) is int else checks.text(f"as.{name}", value, what)
        mapping[name] = Expression(f"as.{name}", text, values, is_condition=False)
    return mapping


def _stock(
    given: object, knobs: tuple[str, ...], values: Mapping[str, tuple[int, ...]], like: Kernel | None
) -> Tiling:
    stock = checks.table("stock", given, knobs)
    for name, value in stock.items():
        key = f"stock.{name}"
        if checks.whole_number(key, value) not in values.get(name, (value,)):
            raise checks.expected(key, f"one of the values of knobs.{name}", value)
    if stock and like is None:
        for name, listed in values.items():
            if name not in stock and len(listed) > 1:
                raise checks.expected(f"stock.{name}", "a value for every knob", None)
        return {name: stock.get(name, listed[0]) for name, listed in values.items()}
    return stock

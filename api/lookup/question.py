"""What a caller asks, read from a query string or from an item of a batch."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from urllib.parse import parse_qsl

from search_spaces import L2, FieldError, Kernel, Problem, Soc, Target, get_soc, kernels_named, targets_for
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.target import parse_l2
from search_spaces.values import is_blank, parse_flag, parse_int

NAMES = frozenset(("soc", "kernel", "l2", "max_cores", "native", *(item.name for item in fields(Problem))))
_SIDE = re.compile(rb"(?:^|&)([mnk])=([0-9]{1,10})(?=&|\Z)")
_LONGEST_KEPT = 512
Key = tuple[str, str, str, str]
_Setting = tuple[Soc, str, L2, bool]


@dataclass(frozen=True)
class Question:
    soc: Soc
    kernel: str
    """A kernel or a family."""
    problem: Problem
    l2: L2
    native: bool

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> "Question":
        return cls._of(_parse_setting(values), Problem.parse(values))

    @classmethod
    def from_query(cls, query: bytes) -> "Question":
        """Read a query string. A caller varies little but the shape, so the rest is parsed once."""
        sides = _SIDE.findall(query)
        shape = {axis.decode(): int(side) for axis, side in sides}
        if not len(sides) == len(shape) == 3:
            return cls.parse(_query_values(query))
        setting, shapeless = _parse_shapeless(_SIDE.sub(b"", query))
        return cls._of(setting, shapeless.with_shape(**shape))

    @classmethod
    def from_json(cls, values: Mapping[str, object]) -> "Question":
        """Read an item of a batch. All but its shape is parsed once, as for a query."""
        rest = dict(values)
        m, n, k = rest.pop("m", None), rest.pop("n", None), rest.pop("k", None)
        text = json.dumps(rest)
        if type(m) is not int or type(n) is not int or type(k) is not int or len(text) > _LONGEST_KEPT:
            return cls.parse(values)
        setting, shapeless = _parse_shapeless_json(text)
        return cls._of(setting, shapeless.with_shape(m, n, k))

    @classmethod
    def _of(cls, setting: _Setting, problem: Problem) -> "Question":
        soc, kernel, l2, native = setting
        return cls(soc, kernel, problem, l2, native)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return kernels_named(self.kernel)

    @cached_property
    def targets(self) -> list[Target]:
        """Raises `Refused`."""
        return targets_for(self.soc, self.kernel, self.problem, self.l2)

    @property
    def key(self) -> Key:
        return self.soc.key, self.problem.key, self.kernel, self.l2


def parse_soc(values: Mapping[str, object]) -> Soc:
    """Read the chip from `soc` and `max_cores`."""
    if is_blank(values.get("soc")):
        raise FieldError("soc", "is required")
    cores = values.get("max_cores")
    return get_soc(str(values["soc"]), None if is_blank(cores) else parse_int("max_cores", cores))


def _parse_setting(values: Mapping[str, object]) -> _Setting:
    refuse_unknown(values, NAMES)
    given = {name: value for name, value in values.items() if not is_blank(value)}
    kernel = str(given.get("kernel", DEFAULT_FAMILY)).strip().lower()
    native = parse_flag("native", given.get("native", False))
    return parse_soc(given), kernel, parse_l2(given.get("l2", "cold")), native


@lru_cache(128)
def _parse_shapeless(query: bytes) -> tuple[_Setting, Problem]:
    values = _query_values(query + b"&m=1&n=1&k=1")
    return _parse_setting(values), Problem.parse(values)


@lru_cache(128)
def _parse_shapeless_json(text: str) -> tuple[_Setting, Problem]:
    values = json.loads(text) | {"m": 1, "n": 1, "k": 1}
    return _parse_setting(values), Problem.parse(values)


def _query_values(query: bytes) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if name in values:
            raise FieldError(name[:60], "is given twice")
        values[name] = value
    return values


def refuse_unknown(values: Mapping[str, object], names: frozenset[str]) -> None:
    if unknown := values.keys() - names:
        raise FieldError(min(unknown)[:60], f"is not known here; the names are {', '.join(sorted(names))}")

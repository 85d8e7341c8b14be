"""What a caller asks, read from a query string or from an item of a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from urllib.parse import parse_qsl

from search_spaces import L2, FieldError, Problem, Soc, Target, get_soc, targets_for
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.target import parse_l2
from search_spaces.values import is_blank, parse_flag, parse_int

NAMES = frozenset(("soc", "kernel", "l2", "max_cores", "native", *(item.name for item in fields(Problem))))
Key = tuple[str, str, str, str]


@dataclass(frozen=True)
class Question:
    soc: Soc
    kernel: str
    """A kernel or a family."""
    problem: Problem
    l2: L2
    native: bool
    targets: list[Target]

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> "Question":
        refuse_unknown(values, NAMES)
        given = {name: value for name, value in values.items() if not is_blank(value)}
        soc, problem = parse_soc(given), Problem.parse(given)
        kernel = str(given.get("kernel", DEFAULT_FAMILY)).strip().lower()
        l2 = parse_l2(given["l2"]) if "l2" in given else "cold"
        native = "native" in given and parse_flag("native", given["native"])
        return cls(soc, kernel, problem, l2, native, targets_for(soc, kernel, problem, l2))

    @property
    def key(self) -> Key:
        return self.soc.key, self.problem.key, self.kernel, self.l2


def parse_soc(values: Mapping[str, object]) -> Soc:
    """From `soc` and `max_cores`."""
    if is_blank(values.get("soc")):
        raise FieldError("soc", "is required")
    cores = values.get("max_cores")
    return get_soc(str(values["soc"]), None if is_blank(cores) else parse_int("max_cores", cores))


def query_values(query: bytes) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if name in values:
            raise FieldError(name[:60], "is given twice")
        values[name] = value
    return values


def refuse_unknown(values: Mapping[str, object], names: frozenset[str]) -> None:
    if unknown := values.keys() - names:
        raise FieldError(min(unknown)[:60], f"is not known here; the names are {', '.join(sorted(names))}")

"""A user's kernel that has only what its file lists: knobs, rules and perhaps a stock tiling."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from search_spaces import dtypes
from search_spaces.kernel import Evidence, Kernel, Knob, Rule
from search_spaces.kernels.user.definition import Definition
from search_spaces.kernels.user.expressions import CHIP_NAMES, Expression
from search_spaces.kernels.user.grid import grid
from search_spaces.problem import Problem
from search_spaces.registry import kernels_named
from search_spaces.soc import SOCS, Soc
from search_spaces.table import Bools, Table, Tiling
from search_spaces.target import Refused

_NEARBY_VALUES = 16
_REMEMBERED = 4096
_CPP_WORDS = frozenset(
    """alignas alignof asm auto bitand bitor bool case catch char compl concept const constexpr decltype
    default delete do double enum explicit export extern false float friend goto inline int long mutable
    namespace new noexcept nullptr operator private protected public register requires short signed sizeof
    static struct switch template this throw true typedef typeid typename union unsigned using virtual void
    volatile xor Tiling""".split()  # noqa: SIM905
)


class UserKernel(Kernel):
    """Takes every problem that its rules allow, on any chip, and has no cost model.

    `sources` is the digest of its sources and commands, and empty where its file has no `[measure]`.
    """

    summary = "A user's kernel"
    takes = "any problem that its rules allow"
    evidence = Evidence(rules="nothing: they are its author's", model="it has no model")
    archs = tuple(dict.fromkeys(soc.arch for soc in SOCS.values()))
    types: Mapping[str, tuple[str, ...]] = {
        name: (Problem(1, 1, 1, dtype=name).out_dtype,) for name in dtypes.INPUTS
    }

    def __init__(self, definition: Definition, sources: str = "") -> None:
        self.definition, self.sources, self.name = definition, sources, definition.name
        self.knobs = tuple(Knob(name, min(each), max(each)) for name, each in definition.values.items())
        self.rules = (
            *(_listed(name, each) for name, each in definition.values.items()),
            *(_written(place, rule) for place, rule in enumerate(definition.rules) if rule.knobs),
        )
        self.own_versions = {self.name: sources} if sources else {}
        self.has_baseline = bool(definition.stock)
        self.carries_over = self.has_baseline and all(map(_ignores_the_shape, definition.rules))
        self.header_refusal = _header_refusal(definition)
        self._chip_sizes = sorted({n for rule in definition.rules for n in rule.names if n in CHIP_NAMES})
        # Each new measurement has all earlier ones of its problem checked again.
        self._remembered = lru_cache(_REMEMBERED)(lambda p, soc, knobs: self._broken(p, soc, dict(knobs)))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _rebuilt, (type(self), self.definition.document, self.sources)

    def unsupported(self, p: Problem, soc: Soc) -> str | None:
        if self._chip_sizes and not soc.is_npu:
            return f"its rules use {self._chip_sizes[0]}, which is not known for {soc.name}: write the number"
        return self.limit(p, soc)

    def limit(self, p: Problem, soc: Soc) -> str | None:
        """Refuse a problem that breaks a rule with no knob in it."""
        broken = (rule for rule in self.definition.rules if not rule.knobs and not rule.value(p, soc, {}))
        return next((f"takes only problems where {rule.text}" for rule in broken), None)

    def violations(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, str]:
        return dict(self._remembered(p, soc, tuple(tiling.items())))

    def stock(self, p: Problem, soc: Soc) -> Tiling | None:
        return dict(self.definition.stock) or None

    def seeds(self, p: Problem, soc: Soc) -> Table:
        """Give the legal tilings, or a sample of them. Raises `Refused` where there is none."""
        tables = [self._proposed(p, soc)]
        if stock := self.stock(p, soc):
            tables.append(Table(stock))
        proposed = Table.join(Table({name: t.columns[name] for name in self.knob_names}) for t in tables)
        legal = self.keep_legal(p, soc, proposed)
        if not len(legal):
            example = proposed.row(0) if len(proposed) else self._first_values()
            example |= {name: v[0] for name, v in self.definition.values.items() if example[name] not in v}
            broken = "; ".join(self.violations(p, soc, example).values())
            reason = f"no tiling meets the rules for {p.shape}: for example, {broken}"
            raise Refused("kernel", f"{self.name}: {reason}")
        return legal.distinct()

    def ordinary_tilings(self, p: Problem, soc: Soc) -> Table:
        """Give the stock tiling and then those most like it. With no stock, start from middling values."""
        seeds, stock = self.seeds(p, soc), self.stock(p, soc) or {}
        distance = np.zeros(len(seeds))
        for name, column in seeds.columns.items():
            usual = stock.get(name, np.median(column))
            distance += np.abs(np.arcsinh(column) - np.arcsinh(usual))
        return seeds.take(np.argsort(distance, kind="stable"))

    def nearby(self, p: Problem, soc: Soc, tiling: Tiling) -> Table:
        """Give the legal tilings that differ from this one in one listed knob."""
        tables = [Table(tiling)]
        for name, values in self.definition.values.items():
            nearest = sorted(values, key=lambda value: abs(value - tiling[name]))[:_NEARBY_VALUES]
            tables.append(Table(tiling).cross(**{name: nearest}))
        return self.keep_legal(p, soc, Table.join(tables))

    def completed(self, p: Problem, soc: Soc, tiling: Tiling) -> Tiling:
        """Fit a stored tiling to today's knobs: drop those that were removed, and fill in new ones."""
        if tiling.keys() == self._knob_set or not tiling.keys() & self._knob_set:
            return tiling
        values = self._first_values() | self.defaults(p, soc, {}) | tiling
        return {name: values[name] for name in self.knob_names if name in values}

    def legality_digest(self) -> str:
        like = self.definition.like
        stated = json.dumps([self.definition.document, like and like.legality_digest()])
        return hashlib.sha256(stated.encode()).hexdigest()[:16]

    def _broken(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, str]:
        return super().violations(p, soc, tiling)

    def _proposed(self, p: Problem, soc: Soc) -> Table:
        """Give whole tilings, of which the legal ones are the seeds."""
        return grid(self.definition.values, self.definition.rules, p, soc)

    def _first_values(self) -> Tiling:
        return {name: values[0] for name, values in self.definition.values.items()}


def kernel_with_commands(name: str | None) -> str | None:
    """Give the kernel's name if this names one kernel, and that one's file has `[measure]`."""
    match kernels_named(name) if name else ():
        case [UserKernel() as kernel] if kernel.sources:
            return kernel.name
    return None


def _rebuilt(kind: type[UserKernel], document: dict[str, Any], sources: str) -> UserKernel:
    return kind(Definition.parse(document), sources)


def _listed(name: str, values: tuple[int, ...]) -> Rule:
    ordered = np.sort(values)

    def holds(p: Problem, soc: Soc, t: Table) -> Bools:
        column = getattr(t, name)
        is_listed: Bools = ordered.take(ordered.searchsorted(column), mode="clip") == column
        return is_listed

    shown = ", ".join(map(str, values)) if len(values) <= _NEARBY_VALUES else "its listed values"
    return Rule(f"knobs.{name}", f"{name} is one of {shown}", holds)


def _written(place: int, rule: Expression) -> Rule:
    def holds(p: Problem, soc: Soc, t: Table) -> Bools:
        met: Bools = rule.value(p, soc, {name: getattr(t, name) for name in rule.knobs}) != 0
        return met

    return Rule(f"rules[{place}]", rule.text, holds)


def _ignores_the_shape(rule: Expression) -> bool:
    """Say whether a rule is on the knobs alone, or on the problem's types and layouts alone."""
    return rule.names == rule.knobs if rule.knobs else not rule.names & {"m", "n", "k"}


def _header_refusal(definition: Definition) -> str | None:
    for name, values in definition.values.items():
        if name in _CPP_WORDS:
            return f"Rename its knob `{name}`, which C++ reserves."
        if min(values) < 0:
            return f"A header's knobs are unsigned, and `{name}` can be negative."
    return None

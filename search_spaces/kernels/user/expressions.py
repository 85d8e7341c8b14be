"""Arithmetic on knobs, a problem's fields and a chip's sizes, as a kernel file writes it.

The text is only parsed by Python's parser. This module works out the value itself, from the few forms below.
"""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from functools import reduce
from typing import Any

import numpy as np

from search_spaces.errors import FieldError
from search_spaces.problem import CHOICES, FIELDS, Problem
from search_spaces.soc import Soc
from search_spaces.table import ceil_div, round_up
from search_spaces.values import parse_choice, shown

PROBLEM_NAMES = (*FIELDS, "in_bytes", "weight_bytes", "out_bytes")
CHIP_NAMES = ("cube_cores", "vector_cores", *(f.name for f in fields(Soc) if f.name.endswith("_bytes")))
_MOST_CHARACTERS = 1000
_MOST_NESTING = 100
_TOML_TRUTHS = {"true": 1, "false": 0}

_Values = Mapping[str, Any]
_Formula = Callable[[_Values], Any]


def _on_bits(combine: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: combine(np.int64(a), np.int64(b)).astype(np.float64)


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a / np.where(b == 0, np.nan, b),
    ast.FloorDiv: lambda a, b: a // np.where(b == 0, np.nan, b),
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: lambda a, b: a * 2**b,
    ast.RShift: lambda a, b: a // 2**b,
    ast.BitAnd: _on_bits(operator.and_),
    ast.BitOr: _on_bits(operator.or_),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: operator.eq,
    ast.NotEq: lambda a, b: (a < b) | (a > b),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, tuple[Callable[..., Any], range]] = {
    "min": (lambda *values: reduce(np.minimum, values), range(2, _MOST_CHARACTERS)),
    "max": (lambda *values: reduce(np.maximum, values), range(2, _MOST_CHARACTERS)),
    "abs": (np.abs, range(1, 2)),
    "ceil_div": (ceil_div, range(2, 3)),
    "round_up": (round_up, range(2, 3)),
}
"""Each with the numbers of arguments that it takes."""


class Expression:
    """One rule or mapping. It computes in doubles, so nothing wraps round or takes long.

    A division by zero gives no number, and every comparison with that is false.
    """

    def __init__(self, key: str, text: str, knobs: Collection[str], *, is_condition: bool) -> None:
        self.text = " ".join(text.split())
        self.names: set[str] = set()
        self._key, self._known = key, (*knobs, *PROBLEM_NAMES, *CHIP_NAMES)
        if len(self.text) > _MOST_CHARACTERS:
            raise self._error(f"expected at most {_MOST_CHARACTERS} characters")
        try:
            tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error("expected arithmetic, such as `m % block_m == 0`") from None
        self._formula = self._number(tree, 0)
        if is_condition and not _is_condition(tree):
            raise self._error("expected a condition, such as `block_m * block_k <= 4096`")
        self.knobs = self.names.intersection(knobs)

    def value(self, p: Problem, soc: Soc, knobs: _Values) -> Any:
        """Work it out for one value of each knob, or for columns of them."""
        values = {
            name: knobs[name] if name in self.knobs else getattr(p if name in PROBLEM_NAMES else soc, name)
            for name in self.names
        }
        with np.errstate(all="ignore"):
            return self._formula(values)

    def _error(self, expected: str) -> FieldError:
        return FieldError(self._key, f"in {shown(self.text)}, {expected}")

    def _number(self, node: ast.expr, depth: int) -> _Formula:
        """Turn a part of the text into a function of the names' values. True and false are 1 and 0."""
        if depth > _MOST_NESTING:
            raise self._error(f"expected at most {_MOST_NESTING} nested operations")

        def applied(function: Callable[..., Any], *nodes: ast.expr) -> _Formula:
            parts = [self._number(each, depth + 1) for each in nodes]
            return lambda values: np.float64(function(*(part(values) for part in parts)))

        match node:
            case ast.Constant(int() | float() as number) if abs(number) < 2**63:
                return lambda _: np.float64(number)
            case ast.Name(name) if name in _TOML_TRUTHS and name not in self._known:
                return lambda _: np.float64(_TOML_TRUTHS[name])
            case ast.Name(name):
                return self._name(name)
            case ast.Compare(ast.Name(name), [relation], [other]) if name in CHOICES:
                return self._choice(name, relation, other)
            case ast.Compare(
                left, [ast.In() | ast.NotIn() as relation], [ast.Tuple(each) | ast.List(each) | ast.Set(each)]
            ) if each:
                wanted = isinstance(relation, ast.In)
                return applied(lambda x, *ys: np.not_equal(sum(x == y for y in ys), 0) == wanted, left, *each)
            case ast.Compare(left, relations, rest) if all(type(each) in _OPERATORS for each in relations):
                return applied(lambda *sides: _chain(relations, sides), left, *rest)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return applied(_OPERATORS[type(sign)], left, right)
            case ast.UnaryOp(prefix, operand) if type(prefix) in _OPERATORS:
                return applied(_OPERATORS[type(prefix)], operand)
            case ast.BoolOp(word, operands):
                return applied(lambda *truths: reduce(_OPERATORS[type(word)], truths), *operands)
            case ast.IfExp(condition, then, otherwise):
                return applied(np.where, condition, then, otherwise)
            case ast.Call(ast.Name(name), given, []) if (
                name in _FUNCTIONS and len(given) in _FUNCTIONS[name][1]
            ):
                return applied(_FUNCTIONS[name][0], *given)
        raise self._error(
            f"{shown(ast.get_source_segment(self.text, node))} is not allowed: expected numbers, names, "
            "arithmetic, comparisons, and, or, not, "
            "min(a, b), max(a, b), abs(a), ceil_div(a, b) or round_up(a, b)"
        )

    def _name(self, name: str) -> _Formula:
        if name not in self._known:
            raise self._error(f"{shown(name)} is unknown: expected one of {', '.join(self._known)}")
        if name in CHOICES:
            raise self._not_a_choice(name)
        self.names.add(name)
        return lambda values: np.float64(values[name])

    def _choice(self, name: str, relation: ast.cmpop, other: ast.expr) -> _Formula:
        """Compare a field that holds a word, such as `dtype`, with one or several words."""
        match relation, other:
            case ast.Eq() | ast.NotEq(), ast.Name(field) if field in CHOICES:
                self.names |= {name, field}
                equal = isinstance(relation, ast.Eq)
                return lambda values: np.float64((values[name] == values[field]) == equal)
            case ast.Eq() | ast.NotEq(), _:
                nodes = [other]
            case ast.In() | ast.NotIn(), ast.Tuple(each) | ast.List(each) | ast.Set(each):
                nodes = each
            case _:
                raise self._not_a_choice(name)
        texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
        if len(texts) < len(nodes):
            raise self._not_a_choice(name)
        words = {parse_choice(self._key, text, CHOICES[name]) for text in texts}
        self.names.add(name)
        wanted = isinstance(relation, ast.Eq | ast.In)
        return lambda values: np.float64((values[name] in words) == wanted)

    def _not_a_choice(self, name: str) -> FieldError:
        return self._error(f"{name} is a word: expected the form {name} == '{next(iter(CHOICES[name]))}'")


def _chain(relations: list[ast.cmpop], sides: tuple[Any, ...]) -> Any:
    """Work out comparisons such as `16 <= block_m <= m`."""
    links = zip(relations, sides, sides[1:], strict=False)
    return reduce(np.logical_and, (_OPERATORS[type(relation)](a, b) for relation, a, b in links))


def _is_condition(node: ast.expr) -> bool:
    match node:
        case ast.IfExp(_, then, otherwise):
            return _is_condition(then) and _is_condition(otherwise)
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            return _is_condition(left) and _is_condition(right)
        case ast.Name(name):
            return isinstance(getattr(Problem, name, None), bool)
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Constant(bool()):
            return True
    return False

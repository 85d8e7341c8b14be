"""What is multiplied, and the one function that gives it a key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from search_spaces import dtypes
from search_spaces.errors import FieldError, InputError
from search_spaces.values import is_blank, parse_choice, parse_flag, parse_int, shown

MAX_DIMENSION = 2**30
MAX_ELEMENTS = 2**48
MAX_GROUPS = 2**16
_PLAIN_SIDE = 4096

_FORMATS = {"nd": "nd", "format_nd": "nd", "nz": "nz", "fractal_nz": "nz"}
CHOICES: dict[str, dict[str, str]] = {
    "dtype": dtypes.spellings(dtypes.INPUTS),
    "out_dtype": dtypes.spellings(dtypes.OUTPUTS),
    "weight_dtype": dtypes.spellings(dtypes.INPUTS),
    "format_a": {**_FORMATS, "vector": "vector"},
    "format_b": _FORMATS,
    "format_c": _FORMATS,
    "quant": {name: name for name in ("none", "per_channel", "per_token", "mx")},
    "ib_share": {name: name for name in ("none", "a", "b")},
}
_SHAPE = re.compile(r"\s*([0-9]+)\s*[xX×]\s*([0-9]+)\s*[xX×]\s*([0-9]+)\s*")


@dataclass(frozen=True)
class Problem:
    """C[m, n] = A[m, k] @ B[k, n]. A transposed operand is stored K×M, or N×K.

    With `groups`, `m` is the total of rows and each group has its own B. `active_groups` says how many
    of them get rows (0: as many as can). It is a hint: it changes predictions, and not the key.
    """

    m: int
    n: int
    k: int
    batch: int = 1
    dtype: str = "fp16"
    out_dtype: str = ""
    trans_a: bool = False
    trans_b: bool = False
    format_a: str = "nd"
    format_b: str = "nd"
    format_c: str = "nd"
    bias: bool = False
    groups: int = 1
    quant: str = "none"
    sparse: bool = False
    tf32: bool = False
    ib_share: str = "none"
    intra_block: bool = False
    weight_dtype: str = ""
    """B's type. It defaults to `dtype`."""
    active_groups: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        if not self.out_dtype:
            object.__setattr__(self, "out_dtype", self.default_out_dtype)
        if not self.weight_dtype:
            object.__setattr__(self, "weight_dtype", self.dtype)
        for name, choices in CHOICES.items():
            if choices.get(getattr(self, name)) != getattr(self, name):
                object.__setattr__(self, name, parse_choice(name, getattr(self, name), choices))
        self._check_sizes()
        if not 0 <= self.active_groups <= self.groups:
            raise FieldError("active_groups", f"must be from 1 to groups ({self.groups})")

    def _check_sizes(self) -> None:
        for name in ("m", "n", "k", "batch", "groups"):
            limit = MAX_GROUPS if name == "groups" else MAX_DIMENSION
            if not 1 <= getattr(self, name) <= limit:
                raise FieldError(name, f"must be from 1 to {limit:,}, not {getattr(self, name)}")
        largest = max(self.m * self.n, self.m * self.k, self.groups * self.k * self.n)
        if self.batch * largest > MAX_ELEMENTS:
            raise FieldError(max("mnk", key=self.__getattribute__), "no operand may exceed 2^48 elements")

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> "Problem":
        """From text or JSON values by field name. Blanks take their defaults; other names are ignored."""
        given: dict[str, Any] = {}
        for name, kind in _KINDS.items():
            value = values.get(name)
            if is_blank(value):
                if name in ("m", "n", "k"):
                    raise FieldError(name, "is required")
            elif kind is str:
                given[name] = parse_choice(name, value, CHOICES[name])
            else:
                given[name] = parse_flag(name, value) if kind is bool else parse_int(name, value)
        return cls(**given)

    @classmethod
    def from_shape(cls, shape: str, values: Mapping[str, object] | None = None) -> "Problem":
        """From `MxNxK`, with the other fields from `values`."""
        match = _SHAPE.fullmatch(shape)
        if match is None:
            raise InputError(f"{shown(shape)} is not a shape: write MxNxK, such as 1024x576x6144")
        return cls.parse({**(values or {}), **dict(zip("mnk", match.groups(), strict=True))})

    @classmethod
    def from_key(cls, key: str) -> "Problem":
        shape, *pairs = key.split(",")
        return cls.from_shape(shape, dict(pair.partition("=")[::2] for pair in pairs))

    def with_shape(self, m: int, n: int, k: int) -> "Problem":
        """As `dataclasses.replace`, but quick enough for a lookup: the other fields are not checked again."""
        other = object.__new__(Problem)
        key = f"{m}x{n}x{k}{self.key.removeprefix(self.shape)}"
        vars(other).update(vars(self), m=m, n=n, k=k, key=key)
        other._check_sizes()
        return other

    @cached_property
    def key(self) -> str:
        """`MxNxK`, then `,name=value` by name for each field off its default; true is written 1.

        Keys are stored, so this never changes. A field at its default adds nothing, which leaves them
        valid when a field is added.
        """
        parts = [self.shape]
        derived = {"out_dtype": self.default_out_dtype, "weight_dtype": self.dtype}
        for name, default in _KEY_DEFAULTS:
            value = getattr(self, name)
            if value != derived.get(name, default):
                parts.append(f"{name}={1 if value is True else value}")
        return ",".join(parts)

    def to_fields(self) -> dict[str, Any]:
        """Every field of the key by name, and the hint where one is given."""
        hint = {"active_groups": self.active_groups} if self.active_groups else {}
        return {name: getattr(self, name) for name in FIELDS} | hint

    @property
    def shape(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    @property
    def default_out_dtype(self) -> str:
        if self.dtype in dtypes.FLOATS:
            return self.dtype
        return "int32" if self.dtype in dtypes.INTEGERS and self.quant == "none" else "bf16"

    @property
    def bias_dtype(self) -> str:
        if self.dtype in dtypes.INTEGERS:
            return "int32"
        return "fp16" if self.dtype == "fp16" else "fp32"

    @property
    def bias_bytes(self) -> int:
        """Of one bias element, and 0 without a bias."""
        return dtypes.BITS[self.bias_dtype] // 8 if self.bias else 0

    @property
    def in_bytes(self) -> float:
        return dtypes.element_bytes(self.dtype)

    @property
    def weight_bytes(self) -> float:
        return dtypes.element_bytes(self.weight_dtype)

    @property
    def out_bytes(self) -> int:
        return dtypes.BITS[self.out_dtype] // 8

    @property
    def c0(self) -> int:
        return dtypes.c0(self.dtype)

    @property
    def a_stride(self) -> int:
        """Elements in a stored row of A."""
        return self.m if self.trans_a else self.k

    @property
    def b_stride(self) -> int:
        return self.k if self.trans_b else self.n

    @property
    def multiplies(self) -> int:
        return self.batch * self.m * self.n * self.k

    @property
    def loaded_groups(self) -> int:
        """Groups that are taken to have rows, which they share evenly."""
        return min(self.active_groups or self.groups, self.m)

    @property
    def least_bytes(self) -> float:
        """Memory traffic when every operand moves once."""
        weights = self.loaded_groups * self.k * self.n * (0.5 if self.sparse else 1)
        inputs = self.m * self.k * self.in_bytes + weights * self.weight_bytes
        return self.batch * (inputs + self.m * self.n * self.out_bytes)


def kind_of(p: Problem) -> Problem:
    """Give the large, aligned problem that stands for all shapes with these types, layouts and features."""
    m, n, k = kind_shape(p.format_a)
    batch, groups = min(p.batch, 2), min(p.groups, 2)
    return replace(p, m=m, n=n, k=k, batch=batch, groups=groups, active_groups=0)


def kind_shape(format_a: str) -> tuple[int, int, int]:
    return 1 if format_a == "vector" else _PLAIN_SIDE, _PLAIN_SIDE, _PLAIN_SIDE


def layer_of(p: Problem) -> Problem:
    """Give the problem without its M, which is written as an M of 1."""
    return p.with_shape(1, p.n, p.k)


def is_shape(text: str) -> bool:
    return _SHAPE.fullmatch(text) is not None


FIELDS = tuple(item.name for item in fields(Problem) if item.compare)
_KINDS = {item.name: item.type for item in fields(Problem)}
_KEY_DEFAULTS = sorted((item.name, item.default) for item in fields(Problem)[3:] if item.compare)

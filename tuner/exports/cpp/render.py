"""A header's contents as C++: constant tables, and the code that reads them."""

from dataclasses import dataclass, field
from functools import cache
from itertools import groupby

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from search_spaces import Kernel, Problem, Tiling, dtypes
from search_spaces.kernels.catlass.variants import Variant
from search_spaces.problem import MAX_DIMENSION, MAX_ELEMENTS, MAX_GROUPS
from tuner.exports.cpp.contents import HeaderContents

ENUMS = {
    "Dtype": dtypes.NUMBERED,
    "Format": ("nd", "nz", "vector"),
    "Quant": ("none", "per_channel", "per_token", "mx"),
    "IbShare": ("none", "a", "b"),
}
TRAITS = {
    **dict.fromkeys(("dtype", "out_dtype"), "Dtype"),
    **dict.fromkeys(("trans_a", "trans_b"), "bool"),
    **dict.fromkeys(("format_a", "format_b", "format_c"), "Format"),
    "bias": "bool",
    "quant": "Quant",
    **dict.fromkeys(("sparse", "tf32"), "bool"),
    "ib_share": "IbShare",
    "intra_block": "bool",
}
"""The fields of the C++ `Problem` other than its sizes, each with its type. They pack into one number.

Every release's headers share that struct, and whichever is included first defines it, so it never changes.
B's type came later, and is a second argument of `lookup`.
"""
_WEIGHT_SHIFT = 44
"""Where B's type goes in the packed traits: four bits that `TRAITS` leaves free."""
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93)
_SLOTS_PER_ENTRY = 4

_Key = tuple[int, int, int, int, int, int]
"""Traits, m, n, k, batch and groups."""


@cache
def _templates() -> Environment:
    return Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("search_spaces", "kernels")]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


@dataclass
class _Tables:
    """A stored problem, a layer (M of 0) and a kind (no sizes) are entries of one hash table."""

    kernel: Kernel
    choices: dict[tuple[int, ...], int] = field(default_factory=dict)
    ranges: list[tuple[int, int]] = field(default_factory=list)
    entries: list[tuple[_Key, int, int, str]] = field(default_factory=list)

    def choice(self, p: Problem, tiling: Tiling) -> int:
        key = Variant.of(p, tiling).key if self.kernel.has_variants else 0
        row = (key, *(tiling[name] for name in self.kernel.knob_names))
        return self.choices.setdefault(row, len(self.choices))


def render(contents: HeaderContents, namespace: str) -> str:
    tables = _Tables(contents.kernel)
    for kind, tiling in contents.fallbacks.items():
        tables.entries.append((_key(kind, 0, 0, 0), tables.choice(kind, tiling), 0, "fallback"))
    for p, ranges in contents.layers.items():
        tables.entries.append((_key(p, 0, p.n, p.k), len(tables.ranges), len(ranges), "range"))
        tables.ranges += [(part.last_m, tables.choice(p, part.tiling or {})) for part in ranges]
    for answer in contents.stored:
        p, source = answer.target.problem, "measured" if answer.source == "measured" else "model"
        tables.entries.append((_key(p, p.m, p.n, p.k), tables.choice(p, answer.tiling or {}), 0, source))
    slot_bits = (_SLOTS_PER_ENTRY * max(len(tables.entries), 1)).bit_length()
    by_type = groupby(contents.variants(), key=lambda variant: variant.element_type)
    template = _templates().get_template(contents.kernel.header_template() or "header.h.j2")
    return template.render(
        contents=contents,
        soc=contents.soc,
        kernel=contents.kernel,
        namespace=namespace,
        tables=tables,
        slots=_slots([key for key, *_ in tables.entries], slot_bits),
        slot_bits=slot_bits,
        multipliers=_MULTIPLIERS,
        variants={name: list(members) for name, members in by_type},
        enums=ENUMS,
        traits=TRAITS,
        weight_shift=_WEIGHT_SHIFT,
        bits=dtypes.BITS,
        limits={"side": MAX_DIMENSION, "groups": MAX_GROUPS, "elements": MAX_ELEMENTS},
    )


def _key(p: Problem, m: int, n: int, k: int) -> _Key:
    codes = (
        int(getattr(p, name)) if kind == "bool" else ENUMS[kind].index(getattr(p, name))
        for name, kind in TRAITS.items()
    )
    traits = sum(code << place % 8 * 8 + place // 8 * 4 for place, code in enumerate(codes))
    if p.weight_dtype != p.dtype:
        traits |= (dtypes.NUMBERED.index(p.weight_dtype) + 1) << _WEIGHT_SHIFT
    return traits, m, n, k, p.batch, p.groups


def _slots(keys: list[_Key], bits: int) -> list[int]:
    """Place the keys by open addressing. A slot holds an entry's number from 1, and 0 where it is free."""
    slots = [0] * (1 << bits)
    for number, (traits, m, n, k, batch, groups) in enumerate(keys, 1):
        words = (m + (n << 32), k + (batch << 32), traits + (groups << 44))
        mixed = sum(word * factor for word, factor in zip(words, _MULTIPLIERS, strict=False)) % 2**64
        slot = ((mixed ^ mixed >> 32) * _MULTIPLIERS[-1]) % 2**64 >> 64 - bits
        while slots[slot]:
            slot = (slot + 1) % len(slots)
        slots[slot] = number
    return slots

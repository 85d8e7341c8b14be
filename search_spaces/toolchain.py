"""The versions behind a timing, and which of them are current.

A toolchain is one line of parts, such as `CANN 8.5.0, torch_npu 2.7.1, CATLASS 1.6.0`. A part that is left
out is unknown, and so never out of date. A version with no order, such as a digest, is out of date only
against a pinned one.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from search_spaces.kernel import Kernel

KNOWN_PARTS = ("cann", "torch_npu", "catlass", "pypto", "triton")
"""Most decisive first. A kernel ignores those of them that it does not depend on."""

_PART = re.compile(r"(\S+)\s+(.+)|([a-z_]+)[-=]?([0-9]+\..*)")
_VERSION = re.compile(r"v?([0-9]{1,6}(?:\.[0-9]{1,9})+|[0-9]{1,4}(?![0-9a-z]))([^+]*)(?:\+.*)?")
_Order = tuple[tuple[int, ...], tuple[tuple[int, int, str], ...]]
Parts = tuple[tuple[str, str], ...]


@lru_cache(1024)
def parse_toolchain(text: str) -> Parts:
    """Give each part's name and version in lower case. A bare label or version has an empty name."""
    parts = {}
    for piece in filter(None, map(str.strip, re.split("[,;]", text.lower()))):
        match = _PART.fullmatch(piece)
        name, version = filter(None, match.groups()) if match else ("", piece)
        parts[name] = version
    return tuple(sorted(parts.items(), key=lambda part: _place(part[0])))


def _place(name: str) -> tuple[int, str]:
    return KNOWN_PARTS.index(name) if name in KNOWN_PARTS else len(KNOWN_PARTS), name


@lru_cache(1024)
def _order(version: str) -> _Order | None:
    """Sort as CANN and PyPI number releases: 8.0.RC3 < 8.0.0 < 8.0.0.post1 < 8.1.RC1. None for a label."""
    match = _VERSION.fullmatch(version)
    if match is None:
        return None
    release = tuple(map(int, re.sub(r"(\.0+)+$", "", match[1]).split(".")))
    tail = [
        (2, int(word), "") if word.isdigit() else (3 if word in ("post", "spc") else 0, 0, word)
        for word in re.findall("[0-9]{1,9}|[a-z]+", match[2])
    ]
    return release, (*tail, (1, 0, ""))


def _same(one: str, other: str) -> bool:
    return (_order(one) or one) == (_order(other) or other)


def relevant_parts(kernel: Kernel, toolchain: str) -> Parts:
    """Give the parts that can change this kernel's timing. Times compare only where these are equal."""
    own = [name.lower() for name in kernel.toolchain_parts]
    return tuple(part for part in parse_toolchain(toolchain) if part[0] in own or part[0] not in KNOWN_PARTS)


@dataclass(frozen=True)
class CurrentToolchain:
    """The current version of each part, for one kernel on one chip."""

    kernel: Kernel
    versions: Mapping[str, str]
    pinned: frozenset[str] = frozenset()

    @classmethod
    def of(cls, kernel: Kernel, seen: Iterable[str], pin: str = "") -> "CurrentToolchain":
        """Take the pinned version of a part, or else the highest that was seen with the parts before it."""
        stated = {name.lower(): version.lower() for name, version in kernel.own_versions.items()}
        pins = dict(relevant_parts(kernel, pin)) | stated
        toolchains = [dict(relevant_parts(kernel, text)) for text in seen]
        names = {name for parts in toolchains for name in parts} - pins.keys()
        versions = {}
        for name in [*pins, *sorted(names, key=_place)]:
            ordered = [(o, parts[name]) for parts in toolchains if (o := _order(parts.get(name, "")))]
            if version := pins.get(name) or (ordered and max(ordered)[1]):
                versions[name] = version
                toolchains = [parts for parts in toolchains if _same(parts.get(name, version), version)]
        return cls(kernel, versions, frozenset(pins))

    def is_stale(self, toolchain: str) -> bool:
        return any(
            not _same(version, self.versions.get(name, version)) and (name in self.pinned or _order(version))
            for name, version in relevant_parts(self.kernel, toolchain)
        )

    def is_other_source(self, toolchain: str) -> bool:
        """Say whether the kernel itself has been edited since, so that not even a wrong result holds."""
        parts = dict(parse_toolchain(toolchain))
        stated = ((name.lower(), version.lower()) for name, version in self.kernel.own_versions.items())
        return any(parts.get(name, version) != version for name, version in stated)

    def recency(self, toolchain: str) -> tuple[bool, list[_Order]]:
        """Sort toolchains: the stale ones by their versions, and then all current ones as equals."""
        if not self.is_stale(toolchain):
            return True, []
        return False, [o for _, version in relevant_parts(self.kernel, toolchain) if (o := _order(version))]

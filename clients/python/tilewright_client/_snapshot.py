"""Answers from a snapshot."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping
from typing import Any

from tilewright_client._problem import Spellings, key_of, kind_of
from tilewright_client._ranges import Part
from tilewright_client.answer import Answer, Refused

_NEWEST_VERSION = 1
_TIERS = ("measured", "stale", "neighbour", "model")


class Snapshot:
    def __init__(self, text: bytes) -> None:
        """Raises ValueError for anything but a whole snapshot that this release can read."""
        try:
            content = json.loads(text)
            if content["format"] != "tilewright-snapshot":
                raise KeyError("format")
            newer = content["version"] > _NEWEST_VERSION
            if not newer:
                self.soc: str = content["soc"]
                self.cores: int = content["cores"]
                self.chip_cores: int = content["chip_cores"]
                self.spellings: Spellings = content["spellings"]
                self._tilings: list[dict[str, int] | None] = content["tilings"]
                self._fallbacks: list[dict[str, Any]] = content["fallbacks"]
                self._kernels: dict[str, dict[str, Any]] = content["kernels"]
                self._ranges: dict[str, dict[str, dict[str, list[Any]]]] = content.get("ranges", {})
                self.basis: str = content.get("basis", "")
        except (ValueError, KeyError, TypeError):
            raise ValueError("this is not a Tilewright snapshot, or not all of one") from None
        if newer:
            raise ValueError("the snapshot is from a newer release: upgrade tilewright-client to read it")

    def ranges(self, kernel: str, l2: str, layer: str) -> list[Part]:
        """Give a tuned layer's ranges from an M of 1 on, or none."""
        found = self._ranges.get(kernel, {}).get(l2, {}).get(layer, ())
        return [(last_m, name, self._tilings[place]) for last_m, name, place in found]

    def stored(self, kernel: str, l2: str) -> list[Container[str]]:
        """Give the keys of the problems that each kernel of that name or family has an answer for."""
        return [keys for name in self._members(kernel) if (keys := self._kernels[name]["answers"][l2])]

    def _members(self, kernel: str) -> list[str]:
        return [name for name in sorted(self._kernels) if kernel in (name, name.partition(".")[0])]

    def find(self, kernel: str, problem: Mapping[str, Any], l2: str) -> tuple[Answer, bool]:
        """Give the best stored answer or else a fallback, and whether the service would give the same."""
        key, kind = key_of(problem), kind_of(problem)
        members = self._members(kernel)
        stored = {name: e for name in members if (e := self._kernels[name]["answers"][l2].get(key))}
        takers = [name for name in members if self._takes(name, problem, kind)]
        if stored:
            name = min(stored, key=lambda name: (_rank(stored[name][1]), stored[name][2]))
            answer = self._answer(name, *stored[name][:4])
            return answer, answer.source == "measured" or all(taker in stored for taker in takers)
        if not takers:
            others = ", ".join(name for name in sorted(self._kernels) if self._takes(name, problem, kind))
            remedy = f"; try {others}" if others else ""
            raise Refused(f"kernel: {kernel} has nothing that takes {key} on {self.soc}{remedy}")
        kinds = self._kernels[takers[0]]["kinds"]
        tiling = _fallback_tiling(self._fallbacks[kinds[kind]], problem) if kind in (kinds or ()) else None
        return Answer(takers[0], tiling and dict(tiling), "fallback"), False

    def _takes(self, name: str, problem: Mapping[str, Any], kind: str) -> bool:
        kernel = self._kernels[name]
        if kernel["kinds"] is None:
            outputs = () if problem["weight_dtype"] else kernel["types"].get(problem["dtype"], ())
            return bool(kernel.get("any_kind")) or problem["out_dtype"] in outputs
        if kind not in kernel["kinds"]:
            return bool(kernel.get("any_kind"))
        fallback = self._fallbacks[kernel["kinds"][kind]]
        limits = zip("mnk", fallback["multiples"], fallback["most"])
        return all(problem[axis] % multiple == 0 and problem[axis] <= most for axis, multiple, most in limits)

    def _answer(self, kernel: str, place: int, tier: str, time_us: float, stock_us: float | None) -> Answer:
        tiling, stale = self._tilings[place], tier == "stale"
        times = round(time_us, 3), stock_us and round(stock_us, 3)
        return Answer(kernel, tiling and dict(tiling), "measured" if stale else tier, *times, stale)


def _fallback_tiling(fallback: Mapping[str, Any], problem: Mapping[str, Any]) -> dict[str, int] | None:
    """A kernel that gives wrong numbers for some unaligned shapes has a tiling only for aligned ones."""
    multiples, tiling = fallback.get("aligned") or ((1, 1, 1), fallback["tiling"])
    return tiling if all(problem[axis] % multiple == 0 for axis, multiple in zip("mnk", multiples)) else None


def _rank(tier: str) -> int:
    return _TIERS.index(tier) if tier in _TIERS else len(_TIERS)

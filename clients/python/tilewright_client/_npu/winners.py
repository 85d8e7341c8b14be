"""The kernels that were measured faster than torch_npu, as a bundle or the service lists them."""

from __future__ import annotations

import json
import operator
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

WINNERS_FORMAT = "tilewright-winners"
WINNERS_VERSION = 1
"""Raised when an older client would misread the list, or call its libraries wrongly."""


class CallProblem(NamedTuple):
    """The fields of a problem that a PyTorch call can set."""

    m: int
    n: int
    k: int
    batch: int
    groups: int
    dtype: str
    out_dtype: str
    trans_a: bool
    trans_b: bool
    format_a: str
    format_b: str
    bias: bool
    quant: str


class Winner(NamedTuple):
    # Not a dataclass: one of those fails in an exported module that is loaded by its path.
    kernel: str
    program: str
    """Names the source of its library. It is empty where torch_npu's own operator takes the `numbers`."""
    numbers: Mapping[str, int]
    gain_us: float
    toolchain: Mapping[str, str]
    """The versions that it was measured with, by the part's name in lower case."""
    next_m: int | None
    """The layer's next measured M, where this tiling may also run at every M up to that one."""
    identity: str
    """Equal for the same kernel on the same problem, whatever its latest times."""


class ChipWinners:
    """One chip's winners. A problem's are in order, the fastest first."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        self.arch, self.cores = operator.index(content["arch"]), operator.index(content["cores"])
        self.measured: dict[CallProblem, list[Winner]] = {}
        for entry in content["winners"]:
            problem = CallProblem(*(entry["problem"][name] for name in CallProblem._fields))
            self.measured.setdefault(problem, []).append(_read_winner(entry))
        self._spans: dict[tuple[Any, ...], list[tuple[range, Winner]]] = defaultdict(list)
        for problem, winners in self.measured.items():
            for span in self._spans_from(problem, winners):
                self._spans[problem[1:]].append(span)

    def of(self, problem: CallProblem, between: bool) -> list[Winner]:
        """Give a problem's winners. With `between`, those of the two measured Ms around it count too."""
        found = self.measured.get(problem)
        if found is None and between:
            return [winner for rows, winner in self._spans.get(problem[1:], ()) if problem.m in rows]
        return found or []

    def _spans_from(self, problem: CallProblem, winners: list[Winner]) -> Iterator[tuple[range, Winner]]:
        for low in winners:
            for high in self.measured.get(problem._replace(m=low.next_m), ()) if low.next_m else ():
                if (high.program, high.numbers, high.toolchain) == (low.program, low.numbers, low.toolchain):
                    rows = range(problem.m + 1, low.next_m or 0)
                    yield rows, low._replace(gain_us=min(low.gain_us, high.gain_us))


class Winners:
    def __init__(self, text: str | bytes) -> None:
        """Read the JSON. Raises ValueError for anything but a whole list that this release can use."""
        try:
            self.content = content = json.loads(text)
            if content["format"] != WINNERS_FORMAT:
                raise KeyError("format")
            is_known = content["version"] == WINNERS_VERSION
            if is_known:
                self.chips = {name: ChipWinners(chip) for name, chip in content["chips"].items()}
                self.demand_kernels = [str(name) for name in content["demand_kernels"]]
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            raise ValueError("this is not a list of Tilewright's winners, or not all of one") from None
        if not is_known:
            raise ValueError("the winners are from a newer release: upgrade tilewright-client to use them")


def _read_winner(entry: Mapping[str, Any]) -> Winner:
    program = entry["program"]
    if not re.fullmatch("([0-9a-f]{32})?", program):
        raise ValueError("a program's name becomes part of a path, so it may only be a digest")
    if not program and (entry["problem"]["groups"] < 2 or set(entry["numbers"]) - {"tuning_config"}):
        raise ValueError("only the grouped operator takes a hint in place of a library")
    return Winner(
        str(entry["kernel"]),
        program,
        {name: operator.index(value) for name, value in entry["numbers"].items()},
        float(entry["gain_us"]),
        {name: str(version) for name, version in entry["toolchain"].items()},
        entry["next_m"] and operator.index(entry["next_m"]),
        json.dumps([program, entry["problem"], entry["numbers"], entry["toolchain"]], sort_keys=True),
    )

"""Stored answers in memory: found by target, or by nearness of shape."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import numpy as np

from db import Answer
from db.answer_rows import AnswerRow
from db.answers import problem_of
from search_spaces import KERNELS, L2, InputError, Kernel, Problem, Soc, Target, Tiling
from search_spaces.problem import MAX_DIMENSION
from search_spaces.soc import soc_from_key
from search_spaces.table import Ints
from tuner.answers.evidence import Key, has_vendor_stock, holds_under_limit, key_of

REACH = 4
"""Each side of a neighbour is within this factor of the problem's."""
NEIGHBOURS = 8
_MOST_WINNERS = 64

_Shelf = tuple[str, str, str]
"""SoC key, L2 policy and kernel."""


class LegalRow(AnswerRow):
    """A row that `checked` has found to meet today's rules as it is, for its own problem and core limit."""

    __slots__ = ()


class _Shapes:
    """Shapes, filed by the bit lengths of N and K, so that a search for near ones reads few of them."""

    def __init__(self) -> None:
        self._sides: defaultdict[tuple[int, int], array[int]] = defaultdict(lambda: array("q"))

    def add(self, m: int, n: int, k: int) -> None:
        self._sides[n.bit_length(), k.bit_length()].fromlist([m, n, k])

    def within(self, reach: int, n: int, k: int) -> Ints:
        """Give a row of m, n, k for each shape whose N and K are within a factor of `reach` of these."""
        bits = (reach - 1).bit_length()
        parts = [
            sides.tobytes()
            for (n_bits, k_bits), sides in list(self._sides.items())
            if abs(n_bits - n.bit_length()) <= bits and abs(k_bits - k.bit_length()) <= bits
        ]
        shapes = np.frombuffer(b"".join(parts), np.int64).reshape(-1, 3)
        return _near_along(_near_along(shapes, 1, n, reach), 2, k, reach)


def _near_along(shapes: Ints, axis: int, side: int, reach: int) -> Ints:
    near: Ints = shapes[(shapes[:, axis] * reach >= side) & (shapes[:, axis] <= side * reach)]
    return near


class StoredAnswers:
    """One thread may `add` while others read: nothing is removed, and each read is one step under the GIL."""

    def __init__(self, rows: Iterable[AnswerRow] = ()) -> None:
        self._rows: defaultdict[_Shelf, dict[str, AnswerRow]] = defaultdict(dict)
        self._kernel_names: dict[tuple[str, str], tuple[str, ...]] = {}
        """By SoC key and L2 policy: the kernels that have a shelf."""
        # By shelf and by what follows the shape in a key: each problem that was ever measured.
        self._measured: defaultdict[tuple[_Shelf, str], _Shapes] = defaultdict(_Shapes)
        for row in rows:
            self.add(row)

    def __len__(self) -> int:
        return sum(map(len, list(self._rows.values())))

    def add(self, row: AnswerRow) -> None:
        shelf = row.soc, row.l2, row.kernel
        former = self._rows[shelf].get(row.problem)
        self._rows[shelf][row.problem] = row
        if row.kernel not in (names := self._kernel_names.get((row.soc, row.l2), ())):
            self._kernel_names[row.soc, row.l2] = *names, row.kernel
        if row.source == "measured" and (former is None or former.source != "measured"):
            shape, comma, rest = row.problem.partition(",")
            self._measured[shelf, comma + rest].add(*map(int, shape.split("x")))

    def rows(self, soc: Soc | None = None) -> list[AnswerRow]:
        """Give all of them, or those that may serve the SoC."""
        found: list[AnswerRow] = []
        for (key, _, _), rows in list(self._rows.items()):
            if soc is None or key in (soc.key, soc.name):
                found.extend(rows.values())
        return found

    def targets(self, soc: Soc, kernels: Sequence[Kernel], problem: Problem, l2: L2) -> list[Target]:
        """Give a target for each of those kernels that has a row that may serve."""
        held = {
            name
            for key in {soc.key, soc.name}
            for name in self._kernel_names.get((key, l2), ())
            if problem.key in self._rows[key, l2, name]
        }
        return [Target(soc, kernel, problem, l2) for kernel in kernels if kernel.name in held] if held else []

    def candidates(self, target: Target) -> list[AnswerRow]:
        """Give the target's own row, and under a core limit the whole chip's. They are not yet checked."""
        rows = (
            self._rows[shelf].get(target.problem.key) for shelf in _shelves(target) if shelf in self._rows
        )
        return [row for row in rows if row]

    def neighbours(self, target: Target) -> list[Tiling]:
        """Give the measured tilings of the nearest problems that differ only in shape, legal here or not."""
        # With no model to fall back on, a far shape's winner is still a better guess than none.
        reach, most = (REACH, NEIGHBOURS) if target.has_model else (MAX_DIMENSION, None)
        rows = (
            row
            for shelf in _shelves(target)
            for row in islice(self._near(shelf, target.problem, reach), most)
        )
        return [_parse_tiling(text) for text in dict.fromkeys(row.tiling for row in rows) if text]

    def winners_in_layer(self, layer: Target) -> list[Tiling]:
        """Give the distinct tilings that were measured to win at some M of the layer."""
        p, texts = layer.problem, []
        rest = p.key.removeprefix(p.shape)
        for shelf in _shelves(layer):
            ms = np.unique(self._measured.get((shelf, rest), _Shapes()).within(1, p.n, p.k)[:, 0])
            rows = (self._rows[shelf][f"{m}x{p.n}x{p.k}{rest}"] for m in ms)
            texts += [row.tiling for row in rows if row.source == "measured" and row.tiling]
        return [_parse_tiling(text) for text in islice(dict.fromkeys(texts), _MOST_WINNERS)]

    def _near(self, shelf: _Shelf, problem: Problem, reach: int) -> Iterator[AnswerRow]:
        rest = problem.key.removeprefix(problem.shape)
        if (shelf, rest) not in self._measured:
            return
        own = problem.m, problem.n, problem.k
        shapes = _near_along(self._measured[shelf, rest].within(reach, *own[1:]), 0, problem.m, reach)
        distance = (np.maximum(shapes, own) / np.minimum(shapes, own)).prod(axis=1)
        for place in np.lexsort((*shapes.T, distance)):
            row = self._rows[shelf]["x".join(map(str, shapes[place])) + rest]
            if row.source == "measured" and row.tiling and not row.stale:
                yield row


def is_current(answer: AnswerRow | Answer, model_version: str) -> bool:
    """Say False for a prediction of an older model or fit, which has to be made again."""
    return answer.source == "measured" or answer.model == model_version


@lru_cache(4096)
def _parse_tiling(text: str) -> Tiling:
    tiling: Tiling = json.loads(text)
    return tiling


def _shelves(target: Target) -> tuple[_Shelf, ...]:
    key, name, l2, kernel = target.soc.key, target.soc.name, target.l2, target.kernel.name
    return ((key, l2, kernel),) if key == name else ((key, l2, kernel), (name, l2, kernel))


def may_serve(target: Target, tiling: Tiling | None, failed: Set[Key]) -> bool:
    """Check a tiling against today's rules, the core limit and the recorded failures."""
    if (failed and key_of(tiling) in failed) or target.kernel.refusal(target.problem, target.soc):
        return False
    return has_vendor_stock(target) if tiling is None else not target.violations(tiling)


def checked(row: AnswerRow) -> AnswerRow:
    """Run the rules once, for a reader that serves the row many times and drops it when a kernel changes."""
    with suppress(InputError):  # A later release can store chips and types that are unknown here.
        target = target_of(row)
        tiling = _tiling_of(row, target)
        is_whole = not row.tiling or tiling == _parse_tiling(row.tiling)
        if is_whole and may_serve(target, tiling, frozenset()):
            return LegalRow._make(row)
    return row


def row_may_serve(row: AnswerRow, target: Target, tiling: Tiling | None, failed: Set[Key]) -> bool:
    """Do as `may_serve` for a row's tiling, but leave out the rules where they have run for this target."""
    is_own = row.soc == target.soc.key and row.active_groups == target.problem.active_groups
    if is_own and isinstance(row, LegalRow):
        return not failed or key_of(tiling) not in failed
    return may_serve(target, tiling, failed)


def target_of(row: AnswerRow) -> Target:
    shape, comma, rest = row.problem.partition(",")
    problem = _shapeless(comma + rest, row.active_groups).with_shape(*map(int, shape.split("x")))
    return Target(soc_from_key(row.soc), KERNELS[row.kernel], problem, row.l2)


@lru_cache(1024)
def _shapeless(rest: str, active_groups: int) -> Problem:
    """Parse what follows the shape in a key. That is slow, and few keys differ in it."""
    return replace(Problem.from_key(f"1x1x1{rest}"), active_groups=active_groups)


def _tiling_of(row: AnswerRow, target: Target) -> Tiling | None:
    if not row.tiling:
        return None
    return target.kernel.completed(target.problem, target.soc, _parse_tiling(row.tiling))


def answer_from(row: AnswerRow, target: Target) -> Answer | None:
    """Give the row as the target's answer, or None where its time does not hold under the core limit."""
    tiling, stock_us = _tiling_of(row, target), row.stock_us
    if row.soc != target.soc.key:
        if not holds_under_limit(target, tiling, target.soc.chip_cores):
            return None
        stock_us = None  # The whole chip's stock tiling ran on cores that this caller does not have.
    if row.active_groups != target.problem.active_groups:
        target = replace(target, problem=problem_of(row))
    facts = row.stale, row.model, row.toolchain, row.note, row.low_us, row.high_us
    return Answer(target, tiling, row.source, row.time_us, stock_us, *facts)

"""Every stored answer as a row of numbers in memory, so that a page over 100,000 of them scans no table."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from api.dashboard.limits import limits_us
from db import Database, browsing, changes
from db.answers import TIERS
from db.usage import Usage
from search_spaces import KERNELS, InputError, Problem, Target, kernels_named
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.soc import soc_from_key
from search_spaces.table import Bools, Ints
from tuner.answers.prediction import NONE_FAILED
from tuner.answers.stored import may_serve

_ROW = np.dtype(
    [
        *((name, np.int64) for name in ("id", "problem")),
        *((name, np.int32) for name in ("soc", "l2", "dtype", "variant", "model", "m", "n", "k")),
        *((name, np.int16) for name in ("kernel", "tier")),
        *((name, np.float64) for name in ("time_us", "stock_us", "calls", "peak_us", "memory_us")),
    ]
)
_soc = cache(soc_from_key)


@dataclass(frozen=True)
class AnswerTable:
    """One state of the database. Never changed in place, so requests share it.

    `soc`, `l2`, `dtype`, `variant` (a problem's key after its shape) and `model` index `words`. `problem` is
    a hash of the SoC and the problem. Of its answers under one L2 policy, `leads` marks the best, and
    `leads_family` each family's. `any_l2` marks one timing that answers under both policies, as one of
    unknown policy does.
    """

    columns: Mapping[str, NDArray[Any]]
    words: Sequence[str]
    kernels: Sequence[str]
    """In order of name. Column `kernel` indexes them."""
    families: Ints
    """A number for each kernel's family."""

    def __len__(self) -> int:
        return len(self.columns["id"])

    @cached_property
    def socs(self) -> list[str]:
        """Give their keys, those with the most answers first."""
        codes, counts = np.unique(self.columns["soc"], return_counts=True)
        return [self.words[code] for code in codes[np.argsort(-counts, kind="stable")]]

    def of_workload(self, used: Mapping[tuple[str, str], Usage]) -> "AnswerTable":
        """Keep the problems of one workload, with its own calls. `used` is by SoC and problem."""
        calls = {hash(key): use.calls for key, use in used.items()}
        columns = self._rows(np.isin(self.columns["problem"], list(calls)))
        columns["calls"] = np.array([calls[problem] for problem in columns["problem"].tolist()], np.float64)
        return replace(self, columns=columns)

    def of_campaign(self, soc_key: str, problem_keys: Iterable[str], kernel: str, l2: str) -> "AnswerTable":
        """Keep a campaign's problems and kernels. With no `kernel`, other families get what CATLASS lacks."""
        problem = self.columns["problem"]
        held = np.isin(problem, [hash((soc_key, key)) for key in problem_keys]) & self.equal("l2", l2)
        kept = held & self.has_kernel(kernel or DEFAULT_FAMILY)
        if not kernel:
            kept |= held & ~np.isin(problem, problem[kept])
        columns = self._rows(kept)
        _mark(columns, np.arange(np.count_nonzero(kept)), self.families)
        return replace(self, columns=columns)

    def _rows(self, kept: Bools) -> dict[str, NDArray[Any]]:
        return {name: column[kept] for name, column in self.columns.items()}

    def has_kernel(self, name: str) -> Bools:
        """Mark the answers of that kernel or family."""
        members = {kernel.name for kernel in kernels_named(name)}
        return np.array([kernel in members for kernel in self.kernels]).take(self.columns["kernel"])

    def equal(self, column: str, word: str) -> Bools:
        equal: Bools = self.columns[column] == (self.words.index(word) if word in self.words else -1)
        return equal

    def keys(self, rows: Ints) -> list[browsing.Key]:
        names, words = ("soc", "m", "n", "k", "variant", "kernel", "l2"), self.words
        values = zip(*(self.columns[name][rows].tolist() for name in names), strict=True)
        return [
            (words[soc], f"{m}x{n}x{k}{words[variant]}", self.kernels[kernel], words[l2])
            for soc, m, n, k, variant, kernel, l2 in values
        ]


class LiveAnswerTable:
    """Keeps an `AnswerTable` up to date by reading only the answers that changed.

    A failure rewrites the answers that it bears on, so only today's rules are left to check here.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = threading.Lock()
        self._start_over()

    def _start_over(self) -> None:
        self._position = changes.START
        self._codes: dict[str, int] = {}
        self._kernels = dict(sorted(KERNELS.items()))
        families = np.unique([each.family for each in self._kernels.values()], return_inverse=True)[1]
        self._table = AnswerTable(_columns(np.empty(0, _ROW)), (), list(self._kernels), families)

    def current(self) -> AnswerTable:
        with self._lock, self._db.read() as connection:
            position = changes.position(connection)
            same_kernels = all(self._kernels.get(name) is kernel for name, kernel in list(KERNELS.items()))
            if not same_kernels or not changes.continues(connection, self._position):
                self._start_over()
            changed = browsing.changed_since(connection, self._position.revision)
            if batches := [np.array(list(self._servable(rows)), _ROW) for rows in changed]:
                columns = _merged(self._table, _columns(np.concatenate(batches)))
                self._table = replace(self._table, columns=columns, words=list(self._codes))
            self._position = position
            return self._table

    def _servable(self, rows: Iterable[Sequence[Any]]) -> Iterator[tuple[float, ...]]:
        """Leave out what breaks a rule, and the kernels, SoCs and types that only a later release knows."""
        for row in rows:
            with suppress(InputError):
                if numbers := self._numbers(row):
                    yield numbers

    def _numbers(self, row: Sequence[Any]) -> tuple[float, ...] | None:
        soc_key, key, name, l2, m, n, k, active_groups = row[:8]
        tiling, source, stale, time_us, stock_us, calls, model = row[8:]
        variant, kernel = key.removeprefix(f"{m}x{n}x{k}"), self._kernels.get(name)
        soc, problem = _soc(soc_key), _shapeless(variant, active_groups).with_shape(m, n, k)
        if kernel is None or not may_serve(Target(soc, kernel, problem, l2), tiling, NONE_FAILED):
            return None
        words = soc_key, l2, problem.dtype, variant, model
        return (
            hash((soc_key, key, l2, name)),
            hash((soc_key, key)),
            *[self._codes.setdefault(word, len(self._codes)) for word in words],
            *(m, n, k),
            self._table.kernels.index(name),
            TIERS.index("stale" if stale else source),
            *(time_us, stock_us or 0.0, calls, *limits_us(soc, problem)),
        )


@lru_cache(maxsize=1024)
def _shapeless(variant: str, active_groups: int) -> Problem:
    """Parse what follows a shape. That takes most of a row's time, and few keys differ there."""
    return replace(Problem.from_key(f"1x1x1{variant}"), active_groups=active_groups)


def _columns(rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    flags = {name: np.zeros(len(rows), np.bool_) for name in ("leads", "leads_family", "any_l2")}
    return {name: rows[name] for name in _ROW.names or ()} | flags


def _merged(table: AnswerTable, changed: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    kept = ~np.isin(table.columns["id"], changed["id"])
    c = {name: np.concatenate([column[kept], changed[name]]) for name, column in table.columns.items()}
    _mark(c, np.flatnonzero(np.isin(c["problem"], changed["problem"])), table.families)
    return c


def _mark(c: Mapping[str, NDArray[Any]], rows: Ints, families: Ints) -> None:
    """Set the flags of those rows, which hold all answers of their problems."""
    if not len(rows):
        return
    # By problem, and then in the order of `Answer.rank`.
    rows = rows[np.lexsort([c[name][rows] for name in ("kernel", "time_us", "tier", "problem")])]
    problem, l2 = (np.unique(c[name][rows], return_inverse=True)[1] for name in ("problem", "l2"))
    contest = problem * 2 + l2
    groups = {"leads": contest, "leads_family": contest * len(families) + families[c["kernel"][rows]]}
    for flag, group in groups.items():
        c[flag][rows] = False
        c[flag][rows[np.unique(group, return_index=True)[1]]] = True
    repeats = np.all(
        [np.diff(c[name][rows]) == 0 for name in ("problem", "kernel", "time_us", "tier")], axis=0
    )
    repeats &= c["tier"][rows[1:]] <= TIERS.index("stale")
    c["any_l2"][rows] = np.append(repeats, False) | np.append(False, repeats)

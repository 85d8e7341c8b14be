"""Every stored answer as a row of numbers in memory, so that a page over 100,000 of them scans no table."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from db import Database, browsing, changes
from db.answers import TIERS
from db.usage import Usage
from search_spaces import KERNELS, InputError, Problem, Target
from search_spaces.soc import soc_from_key
from search_spaces.table import Bools, Ints
from tuner.answers.prediction import NONE_FAILED
from tuner.answers.stored import may_serve

_ROW = np.dtype(
    [
        *((name, np.int64) for name in ("id", "contest")),
        *((name, np.int32) for name in ("soc", "l2", "dtype", "variant", "m", "n", "k")),
        *((name, np.int16) for name in ("kernel", "tier")),
        *((name, np.float64) for name in ("time_us", "stock_us", "calls", "peak_us", "memory_us")),
    ]
)
_soc = cache(soc_from_key)


@dataclass(frozen=True)
class AnswerTable:
    """One state of the database. Never changed in place, so requests share it.

    `soc`, `l2`, `dtype` and `variant` (a problem's key after its shape) index `words`. A `contest` is the
    answers for one problem, SoC and L2 policy: `leads` marks its best, and `leads_family` each family's.
    """

    columns: Mapping[str, NDArray[Any]]
    words: Sequence[str]
    kernels: Sequence[str]
    """In order of name. Column `kernel` indexes them."""

    def __len__(self) -> int:
        return len(self.columns["id"])

    @cached_property
    def socs(self) -> list[str]:
        """Those with the most answers first."""
        codes, counts = np.unique(self.columns["soc"], return_counts=True)
        return [self.words[code] for code in codes[np.argsort(-counts, kind="stable")]]

    def of_workload(self, used: Mapping[tuple[str, str], Usage]) -> "AnswerTable":
        """Keep the problems of one workload, with its own calls. `used` is by SoC and problem."""
        calls = {_contest(*key, l2): use.calls for key, use in used.items() for l2 in ("cold", "warm")}
        kept = np.isin(self.columns["contest"], list(calls))
        columns = {name: column[kept] for name, column in self.columns.items()}
        columns["calls"] = np.array([calls[contest] for contest in columns["contest"].tolist()], np.float64)
        return replace(self, columns=columns)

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
        self._table = AnswerTable(_columns(np.empty(0, _ROW)), (), list(self._kernels))

    def current(self) -> AnswerTable:
        with self._lock, self._db.read() as connection:
            position = changes.position(connection)
            same_kernels = all(self._kernels.get(name) is kernel for name, kernel in list(KERNELS.items()))
            if not same_kernels or not changes.continues(connection, self._position):
                self._start_over()
            changed = browsing.changed_since(connection, self._position.revision)
            if batches := [np.array(list(self._servable(rows)), _ROW) for rows in changed]:
                families = np.unique([each.family for each in self._kernels.values()], return_inverse=True)[1]
                columns = _merged(self._table.columns, _columns(np.concatenate(batches)), families)
                self._table = AnswerTable(columns, list(self._codes), self._table.kernels)
            self._position = position
            return self._table

    def _servable(self, rows: Iterable[Sequence[Any]]) -> Iterator[tuple[float, ...]]:
        """Leave out what breaks a rule, and the kernels, SoCs and types that only a later release knows."""
        for row in rows:
            with suppress(InputError):
                if numbers := self._numbers(row):
                    yield numbers

    def _numbers(self, row: Sequence[Any]) -> tuple[float, ...] | None:
        soc_key, key, name, l2, m, n, k, active_groups, tiling, source, stale, time_us, stock_us, calls, _ = (
            row
        )
        variant, kernel = key.removeprefix(f"{m}x{n}x{k}"), self._kernels.get(name)
        soc, problem = _soc(soc_key), Problem(m, n, k, active_groups=active_groups, **_fields(variant))
        if kernel is None or not may_serve(Target(soc, kernel, problem, l2), tiling, NONE_FAILED):
            return None
        contest, words = _contest(soc_key, key, l2), (soc_key, l2, problem.dtype, variant)
        return (
            hash((contest, name)),
            contest,
            *[self._codes.setdefault(word, len(self._codes)) for word in words],
            *(m, n, k),
            self._table.kernels.index(name),
            TIERS.index("stale" if stale else source),
            *(time_us, stock_us or 0.0, calls, soc.peak_us(problem), soc.memory_us(problem)),
        )


def _contest(soc_key: str, problem_key: str, l2: str) -> int:
    return hash((soc_key, problem_key, l2))


@lru_cache(maxsize=1024)
def _fields(variant: str) -> dict[str, Any]:
    """Parsing a key takes most of a row's time, and few keys differ after their shape."""
    fields = Problem.from_key(f"1x1x1{variant}").to_fields()
    return {name: value for name, value in fields.items() if name not in ("m", "n", "k")}


def _columns(rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    flags = {name: np.zeros(len(rows), np.bool_) for name in ("leads", "leads_family")}
    return {name: rows[name] for name in _ROW.names or ()} | flags


def _merged(
    old: Mapping[str, NDArray[Any]], changed: Mapping[str, NDArray[Any]], families: Ints
) -> dict[str, NDArray[Any]]:
    kept = ~np.isin(old["id"], changed["id"])
    c = {name: np.concatenate([old[name][kept], changed[name]]) for name in old}
    rows = np.flatnonzero(np.isin(c["contest"], changed["contest"]))
    # The order of `Answer.rank`.
    rows = rows[np.lexsort([c[name][rows] for name in ("kernel", "time_us", "tier")])]
    contest = np.unique(c["contest"][rows], return_inverse=True)[1]
    groups = {"leads": contest, "leads_family": contest * len(families) + families[c["kernel"][rows]]}
    for flag, group in groups.items():
        c[flag][rows] = False
        c[flag][rows[np.unique(group, return_index=True)[1]]] = True
    return c

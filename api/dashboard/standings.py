"""Every stored answer as a row of numbers in memory, so that a page over 100,000 of them scans no table."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from db import Database, browsing
from db.answers import TIERS
from search_spaces import KERNELS, InputError, Problem, get_kernel
from search_spaces.soc import soc_from_key
from search_spaces.table import Bools, Ints

KERNEL_NAMES = sorted(KERNELS)
_FAMILIES = np.unique([KERNELS[name].family for name in KERNEL_NAMES], return_inverse=True)[1]
_ROW = np.dtype(
    [
        *((name, np.int64) for name in ("id", "contest")),
        *((name, np.int32) for name in ("soc", "l2", "dtype", "variant", "m", "n", "k")),
        *((name, np.int8) for name in ("kernel", "tier")),
        *((name, np.float64) for name in ("time_us", "stock_us", "calls", "peak_us", "memory_us")),
    ]
)
_soc = cache(soc_from_key)


@dataclass(frozen=True)
class Standings:
    """One state of the database. Never changed in place, so requests share it.

    `soc`, `l2`, `dtype` and `variant` (a problem's key after its shape) index `words`. A `contest` is the
    answers for one problem, SoC and L2 policy: `leads` marks its best, and `leads_family` each family's.
    """

    columns: Mapping[str, NDArray[Any]]
    words: Sequence[str]

    def __len__(self) -> int:
        return len(self.columns["id"])

    @cached_property
    def socs(self) -> list[str]:
        """Those with the most answers first."""
        codes, counts = np.unique(self.columns["soc"], return_counts=True)
        return [self.words[code] for code in codes[np.argsort(-counts, kind="stable")]]

    def equal(self, column: str, word: str) -> Bools:
        equal: Bools = self.columns[column] == (self.words.index(word) if word in self.words else -1)
        return equal

    def keys(self, rows: Ints) -> list[browsing.Key]:
        names, words = ("soc", "m", "n", "k", "variant", "kernel", "l2"), self.words
        values = zip(*(self.columns[name][rows].tolist() for name in names), strict=True)
        return [
            (words[soc], f"{m}x{n}x{k}{words[variant]}", KERNEL_NAMES[kernel], words[l2])
            for soc, m, n, k, variant, kernel, l2 in values
        ]


class Follower:
    """Keeps `Standings` up to date by reading only the answers that changed."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = threading.Lock()
        self._revision = 0
        self._codes: dict[str, int] = {}
        self._standings = Standings(_columns(np.empty(0, _ROW)), ())

    def current(self) -> Standings:
        with self._lock, self._db.read() as connection:
            batches, revision = [], self._revision
            for rows in browsing.changed_since(connection, self._revision):
                batches.append(np.array(list(self._readable(rows)), _ROW))
                revision = max(revision, *(row.revision for row in rows))
            if batches:
                columns = _merged(self._standings.columns, _columns(np.concatenate(batches)))
                self._standings = Standings(columns, list(self._codes))
                self._revision = revision
            return self._standings

    def _readable(self, rows: Iterable[Sequence[Any]]) -> Iterator[tuple[float, ...]]:
        """A later release that shares the database can store kernels, SoCs and types unknown here."""
        for row in rows:
            with suppress(InputError):
                yield self._numbers(row)

    def _numbers(self, row: Sequence[Any]) -> tuple[float, ...]:
        soc_key, key, kernel, l2, m, n, k, active_groups, source, stale, time_us, stock_us, calls, _ = row
        variant = key.removeprefix(f"{m}x{n}x{k}")
        soc, problem = _soc(soc_key), Problem(m, n, k, active_groups=active_groups, **_fields(variant))
        contest, words = hash((soc_key, key, l2)), (soc_key, l2, problem.dtype, variant)
        return (
            hash((contest, kernel)),
            contest,
            *[self._codes.setdefault(word, len(self._codes)) for word in words],
            *(m, n, k),
            KERNEL_NAMES.index(get_kernel(kernel).name),
            TIERS.index("stale" if stale else source),
            *(time_us, stock_us or 0.0, calls, soc.peak_us(problem), soc.memory_us(problem)),
        )


@lru_cache(maxsize=1024)
def _fields(variant: str) -> dict[str, Any]:
    """Parsing a key takes most of a row's time, and few keys differ after their shape."""
    fields = Problem.from_key(f"1x1x1{variant}").to_fields()
    return {name: value for name, value in fields.items() if name not in ("m", "n", "k")}


def _columns(rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    flags = {name: np.zeros(len(rows), np.bool_) for name in ("leads", "leads_family")}
    return {name: rows[name] for name in _ROW.names or ()} | flags


def _merged(old: Mapping[str, NDArray[Any]], changed: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    kept = ~np.isin(old["id"], changed["id"])
    c = {name: np.concatenate([old[name][kept], changed[name]]) for name in old}
    rows = np.flatnonzero(np.isin(c["contest"], changed["contest"]))
    # The order of `Answer.rank`.
    rows = rows[np.lexsort([c[name][rows] for name in ("kernel", "time_us", "tier")])]
    contest = np.unique(c["contest"][rows], return_inverse=True)[1]
    groups = {"leads": contest, "leads_family": contest * len(KERNELS) + _FAMILIES[c["kernel"][rows]]}
    for flag, group in groups.items():
        c[flag][rows] = False
        c[flag][rows[np.unique(group, return_index=True)[1]]] = True
    return c

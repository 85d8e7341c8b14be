"""The tilings that must not be served, in memory."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

from db.failed_tilings import Failures
from search_spaces import Kernel, Problem, Soc, Target
from search_spaces.problem import kind_of, layer_of
from tuner.answers.evidence import Key, key_of

_NO_PROBLEMS: dict[str, str] = {}


class FailedTilings:
    """A failure holds under either L2 policy and any core limit. One thread may `add` while others read."""

    def __init__(self, failures: Iterable[Failures] = ()) -> None:
        self._lists: dict[tuple[str, str], dict[str, str]] = {}
        self.add(failures)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FailedTilings) and other._lists == self._lists

    def add(self, failures: Iterable[Failures]) -> None:
        for soc, kernel, problem, tilings in failures:
            self._lists.setdefault((soc, kernel), {})[problem] = tilings

    def on_chip(self, name: str) -> "FailedTilings":
        """Give a copy of one chip's, which later changes leave alone."""
        part = FailedTilings()
        part._lists = {key: dict(lists) for key, lists in list(self._lists.items()) if key[0] == name}
        return part

    def listed(self) -> list[Failures]:
        """Give every list that is not empty, in key order."""
        lists = ((key, item) for key, lists in list(self._lists.items()) for item in list(lists.items()))
        return sorted(Failures(*key, *item) for key, item in lists if _keys(item[1]))

    def of(self, target: Target) -> frozenset[Key]:
        return _keys(self._of_kernel(target).get(target.problem.key, "[]"))

    def in_layer(self, target: Target) -> list[Target]:
        """Give the target again at each M at which some tiling has failed."""
        wanted, lists = layer_of(target.problem).key, sorted(self._of_kernel(target).items())
        keys = [key for key, text in lists if _keys(text) and _group(layer_of, key) == wanted]
        return [replace(target, problem=Problem.from_key(key)) for key in keys]

    def of_layer(self, target: Target) -> frozenset[Key]:
        """Give what failed at any M. A range is not checked M by M, so it avoids them all."""
        wanted, lists = layer_of(target.problem).key, list(self._of_kernel(target).items())
        return frozenset(
            key for problem, text in lists if _group(layer_of, problem) == wanted for key in _keys(text)
        )

    def of_kind(self, target: Target) -> frozenset[Key]:
        """Give what failed on any shape with these types and layouts, which a fallback has to avoid."""
        return frozenset(self.by_kind(target.soc, target.kernel).get(kind_of(target.problem).key, ()))

    def by_kind(self, soc: Soc, kernel: Kernel) -> dict[str, set[Key]]:
        """Give all of a kernel's failures, under the key of each kind that has any."""
        found: dict[str, set[Key]] = {}
        for problem, text in list(self._lists.get((soc.name, kernel.name), _NO_PROBLEMS).items()):
            found.setdefault(_group(kind_of, problem), set()).update(_keys(text))
        return found

    def _of_kernel(self, target: Target) -> dict[str, str]:
        return self._lists.get((target.soc.name, target.kernel.name), _NO_PROBLEMS)


@lru_cache(1024)
def _keys(text: str) -> frozenset[Key]:
    return frozenset(map(key_of, json.loads(text)))


@lru_cache(16384)
def _group(group_of: Callable[[Problem], Problem], key: str) -> str:
    return group_of(Problem.from_key(key)).key

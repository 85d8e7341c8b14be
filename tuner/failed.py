"""The tilings that a prediction must avoid, in memory."""

import json
import sys
from collections.abc import Iterable

from db.failed_tilings import Failure
from search_spaces import Target
from tuner.search.history import Key, key_of


class FailedTilings:
    """Any failure counts, even one that may have been its host's: the model's next best costs little.

    One thread may `add` while others read.
    """

    def __init__(self, failures: Iterable[Failure] = ()) -> None:
        self._tilings: dict[tuple[str, str, str], tuple[str, ...]] = {}
        self.add(failures)

    def add(self, failures: Iterable[Failure]) -> None:
        for soc, kernel, problem, tiling in failures:
            known = self._tilings.get((soc, kernel, problem), ())
            if tiling not in known:
                self._tilings[soc, kernel, problem] = (*known, sys.intern(tiling))

    def of(self, target: Target) -> set[Key]:
        """Under either L2 policy and any core limit."""
        texts = self._tilings.get((target.soc.name, target.kernel.name, target.problem.key), ())
        return {key_of(json.loads(text)) for text in texts}

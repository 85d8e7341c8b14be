"""Problems with how often each is called."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from db.usage import Usage
from search_spaces import Problem


@dataclass(frozen=True)
class Entry:
    problem: Problem
    usage: Usage = field(default_factory=Usage)
    assumed: tuple[str, ...] = ()
    """What the source left open, and what was taken for it."""
    total_us: float | None = None
    """The sum of its calls' times in the profiles."""
    layers: tuple[str, ...] = ()
    """The first few layers that call it, where the source names them."""


@dataclass(frozen=True)
class Skipped:
    """A matmul that cannot be tuned."""

    name: str
    calls: int
    reason: str
    total_us: float | None = None
    problem: Problem | None = None
    """Where it is a problem, and only a kernel is lacking."""


@dataclass(frozen=True)
class Workload:
    entries: tuple[Entry, ...]
    skipped: tuple[Skipped, ...] = ()
    profiled_us: float | None = None
    """The time of all operators in its profiles, matmul or not."""
    notes: tuple[str, ...] = ()
    """Sentences for the user: columns that were ignored, rows left out, options that did not apply."""


@dataclass(frozen=True)
class WorkloadOptions:
    fields: Mapping[str, object] = field(default_factory=dict)
    """Problem fields that the user gave. They fill in what a shape or a list leaves out."""
    tp: int = 1
    tokens: tuple[int, ...] = (1, 16, 4096)
    ep: int = 1
    """How many ranks share out the experts. With 1, every rank holds a slice of each."""

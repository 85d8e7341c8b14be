"""Problems with how often each is called."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from db.usage import Usage
from search_spaces import Problem
from tuner.workloads.profiles.chip import Chip
from tuner.workloads.profiles.product import Reading
from tuner.workloads.profiles.tasks import Task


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
    is_part: bool = False
    """Whether it ran inside a fused operator, whose whole time it then has."""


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
    other_cube_work: tuple[Skipped, ...] = ()
    """Attention and convolutions in its profiles. They use the cube, and do not count as matmul time."""
    chip: Chip = field(default_factory=Chip)
    """What its profiles show of the chip that they ran on."""


@dataclass(frozen=True)
class WorkloadOptions:
    fields: Mapping[str, object] = field(default_factory=dict)
    """Problem fields that the user gave. They fill in what a shape or a list leaves out."""
    tp: int = 1
    tokens: tuple[int, ...] = (1, 16, 4096)
    ep: int = 1
    """How many ranks share out the experts. With 1, every rank holds a slice of each."""
    on_task: Callable[[Task, Reading | None], None] | None = None
    """Is called for every task of a profile, in order, with its problem if it gave one."""

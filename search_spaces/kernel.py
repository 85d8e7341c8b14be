"""What every kernel states about itself."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from search_spaces.errors import FieldError
from search_spaces.problem import Problem, kind_of
from search_spaces.rule import Rule as Rule
from search_spaces.schedule import Schedule
from search_spaces.soc import Soc
from search_spaces.table import Bools, Ranges, ScalarTable, Table, Tiling
from search_spaces.values import is_blank, parse_int

Move = Callable[[Problem, Soc, Table], Table]
"""Gives each row again with every value of some knobs that goes with its other knobs."""

_FEATURES = {
    "batch": "a batch",
    "bias": "a bias",
    "groups": "groups",
    "quant": "scales (quant)",
    "format_a": "an A that is not ND",
    "format_b": "an NZ B",
    "format_c": "an NZ output",
    "sparse": "a sparse B",
    "tf32": "TF32",
    "ib_share": "IBShare",
    "intra_block": "intra-block summation",
}
_PLAIN = Problem(1, 1, 1)


@dataclass(frozen=True)
class Knob:
    """A whole number that a tiling sets, with the least and the most that it may be."""

    name: str
    low: int = 1
    high: int = 65535


@dataclass(frozen=True)
class Evidence:
    """What was checked against the outside world, in a phrase each."""

    rules: str
    model: str


@dataclass(frozen=True)
class DeviceProgram:
    """The source holds only what must be known to compile, so many tilings share one."""

    source: str
    numbers: dict[str, int]
    """What the compiled source is launched with."""
    language: str = "cpp"
    """Or `python`, for a module that the measuring process imports: see `npu/on_device/script.py`."""


@dataclass(frozen=True)
class EstimatedStock:
    """What a vendor's operator is expected to choose by itself, as worked out from its open source."""

    tiling: Tiling | None
    """A legal tiling, or None where no tiling of this kernel describes the choice."""
    uncertain: bool = False
    """Whether closed code may choose another operator or another tiling."""


class Kernel(ABC):
    """A program that can be tiled.

    The search needs only `knobs`, `rules`, `seeds` and `stock`. A kernel that also gives a `schedule` gets
    predictions from the cost model. All else has a default:

        class Gemm(Kernel):
            name = "acme.gemm"
            archs = (ARCH_A2,)
            types = {"fp16": ("fp16",)}
            knobs = (Knob("block_m"),)
            rules = (Rule("FIT", "block_m divides M", lambda p, soc, t: p.m % t.block_m == 0),)

            def seeds(self, p, soc):
                return Table({"block_m": [1, 16, 32, 64]})

            def stock(self, p, soc):
                return {"block_m": 1}

        register(Gemm())

    Methods take the problem `p`, the chip `soc`, and one `tiling` or a table `t` of them. Call `refusal`
    first: the others assume a problem that the kernel takes. `schedule`, `native` and `workspace_bytes` also
    assume legal tilings.

    The candidates are the `seeds` put through each of the `moves` in turn. Every row on the way is a whole
    tiling, with ordinary values where no move has been made yet, so a search can drop poor rows early.
    """

    name: str
    """`family.name`, in lower case."""
    summary: str = ""
    takes: str = ""
    evidence: Evidence = Evidence(rules="as its author wrote them", model="no timings of this kernel")
    archs: tuple[int, ...]
    types: Mapping[str, tuple[str, ...]]
    """The output types for each input type."""
    weight_types: Mapping[str, tuple[str, ...]] = {}
    """B's types for an input type, where they are not just that type itself."""
    features: frozenset[str] = frozenset()
    """The problem's fields, beyond shape, types and transposes, that may leave their defaults."""
    knobs: tuple[Knob, ...]
    rules: tuple[Rule, ...] = ()
    moves: tuple[Move, ...] = ()

    cores_knob: str | None = None
    """The knob that says how many cores are launched. Without one, a time holds for one core limit only."""
    toolchain_parts: tuple[str, ...] = ("CANN",)
    """Which of `toolchain.KNOWN_PARTS` its timings depend on."""
    own_versions: Mapping[str, str] = {}
    """Toolchain parts whose current version the kernel itself states, such as a digest of its sources."""
    has_baseline: bool = True
    """Whether anything runs without tuning. If not, a `stock` of None does not stand for the vendor's own."""
    carries_over: bool = False
    """Whether a tiling that is legal at the corners of a set of shapes is legal for all of them, once
    `resized`. Only then do headers and snapshots give tilings for shapes that were not checked one by one."""
    bank_operator: str | None = None
    """The CANN operator, where a tiling is a row of its knowledge bank."""
    has_variants: bool = False
    """Whether tiles are fixed at compile time, so that a header lists the `Variant`s to compile."""
    header_refusal: str | None = None
    """What to use in place of `export cpp`, where a C++ header makes no sense."""

    @abstractmethod
    def stock(self, p: Problem, soc: Soc) -> Tiling | None:
        """Give the tiling that a user gets without tuning, or None where closed code chooses it."""

    @abstractmethod
    def seeds(self, p: Problem, soc: Soc) -> Table:
        """Give one row for each choice that no move revisits. At least one must be legal."""

    def estimated_stock(self, p: Problem, soc: Soc) -> EstimatedStock:
        """Estimate what runs without tuning. Only a kernel whose `stock` is None needs to override this.

        The estimate is for predictions and as a start for the search. It is never measured as the baseline.
        """
        return EstimatedStock(self.stock(p, soc))

    def nearby(self, p: Problem, soc: Soc, tiling: Tiling) -> Table | None:
        """Give legal tilings close to a good one, where the candidates are only a sample of the space."""
        return None

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        """Say what the hardware does under each tiling. The cost model sees nothing else."""
        raise FieldError("kernel", f"{self.name} has no cost model, so its times can only be measured")

    def has_model(self, soc: Soc) -> bool:
        """Say whether the cost model can predict this kernel's times on that chip."""
        return type(self).schedule is not Kernel.schedule

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        """Give what the user pastes or loads, as JSON: always `language` and `text`, and any parts apart."""
        return {"language": "json", "text": json.dumps(tiling)}

    def native_list(self, p: Problem, soc: Soc, tilings: Sequence[Tiling]) -> str:
        """Write several tilings in the kernel's own form, as `candidates --native` prints them."""
        return "\n\n".join(self.native(p, soc, tiling)["text"] for tiling in tilings)

    def describe(self, tiling: Tiling) -> str:
        """Name the knobs that matter most, in few enough characters for a table's cell."""
        return " ".join(f"{name}={value}" for name, value in tiling.items())

    def workspace_bytes(self, p: Problem, soc: Soc, tiling: Tiling) -> int:
        """Give the scratch memory that the caller has to allocate."""
        return 0

    def header_template(self) -> str | None:
        """Give the path, under `search_spaces/kernels`, of a template that extends the plain C++ header."""
        return None

    def device_refusal(self, p: Problem, soc: Soc) -> str | None:
        """Say why `device_program` has no source for this problem, or give None."""
        return "this kernel has no device path"

    def device_program(self, p: Problem, soc: Soc, tiling: Tiling) -> DeviceProgram:
        """Generate the source that the `npu` runner compiles and launches."""
        raise FieldError("kernel", f"{self.name} has no device path")

    def resized(self, p: Problem, soc: Soc, t: Table) -> Table:
        """Adapt tilings that were made for another M. Most kernels' tilings hold no size of the problem."""
        return t

    def ordinary_tilings(self, p: Problem, soc: Soc) -> Table:
        """Give tilings to fall back on, the most ordinary first, for shapes of the same kind as `p`."""
        stock = self.stock(kind_of(p), soc)
        seeds = self.keep_legal(p, soc, self.seeds(p, soc))
        if stock is None:
            return seeds
        distance = sum(np.abs(np.log2((seeds.columns[name] + 1) / (stock[name] + 1))) for name in stock)
        return Table.join([Table(stock), seeds.take(np.argsort(distance, kind="stable"))])

    def safe_multiples(self, p: Problem) -> tuple[int, int, int]:
        """Give multiples of M, N and K that keep any shape of this kind clear of a `defect`."""
        return 1, 1, 1

    def limit(self, p: Problem, soc: Soc) -> str | None:
        """Say why the kernel cannot run a problem although `archs`, `types` and `features` allow it."""
        return None

    def defect(self, p: Problem, soc: Soc) -> str | None:
        """Say why the kernel runs this problem and gives wrong numbers, whatever the tiling."""
        return None

    def refusal(self, p: Problem, soc: Soc) -> str | None:
        """Say why the kernel must not be given this problem on this chip, or give None."""
        return self.unsupported(p, soc) or self.defect(p, soc)

    def unsupported(self, p: Problem, soc: Soc) -> str | None:
        """Say why the kernel cannot even run the problem, so that there can be no timing of it."""
        if soc.arch not in self.archs:
            return f"does not run on {soc.arch_title}"
        for name, feature in _FEATURES.items():
            if name not in self.features and getattr(p, name) != getattr(_PLAIN, name):
                return f"does not take {feature}"
        if p.weight_dtype not in self.weight_types.get(p.dtype, (p.dtype,)):
            return f"does not take {p.weight_dtype} weights with {p.dtype}"
        if p.format_a == "vector" and "vector" not in self.features:
            return "does not take a vector A"
        if p.dtype not in self.types:
            return f"does not take {p.dtype}"
        if p.out_dtype not in self.types[p.dtype]:
            return f"does not give {p.out_dtype} from {p.dtype}"
        if p.dtype not in soc.multiplies_per_cycle:
            return f"{soc.arch_title} has no {p.dtype} cube"
        if p.tf32 and (p.dtype != "fp32" or "tf32" not in soc.multiplies_per_cycle):
            return "TF32 needs fp32 inputs on Ascend 950"
        return self.limit(p, soc)

    def __eq__(self, other: object) -> bool:
        """Compare by name, so that a kernel is still itself after a trip to another process."""
        return isinstance(other, Kernel) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def knob_names(self) -> tuple[str, ...]:
        return tuple(knob.name for knob in self.knobs)

    @cached_property
    def _knob_set(self) -> frozenset[str]:
        return frozenset(self.knob_names)

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges.of({knob.name: (knob.low, knob.high) for knob in self.knobs})

    def legal(self, p: Problem, soc: Soc, t: Table) -> Bools:
        """Say for each row whether its knobs are in range and all rules hold."""
        legal = t.within(self._ranges)
        if not legal.all():
            legal[legal] = self.legal(p, soc, t.take(legal))
            return legal
        for rule in self.rules:
            legal &= rule.holds(p, soc, t)
        return legal

    def keep_legal(self, p: Problem, soc: Soc, t: Table) -> Table:
        legal = self.legal(p, soc, t)
        return t if legal.all() else t.take(legal)

    def violations(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, str]:
        """Say how one tiling breaks each rule that it breaks, by the rule's name."""
        if tiling.keys() != self._knob_set:
            return {"KNOBS": f"a tiling sets exactly these knobs: {', '.join(self.knob_names)}"}
        if strays := [knob for knob in self.knobs if not knob.low <= tiling[knob.name] <= knob.high]:
            ranges = (f"{k.name} must be from {k.low} to {k.high}, not {tiling[k.name]}" for k in strays)
            return {"RANGE": "; ".join(ranges)}
        t = ScalarTable(tiling)
        broken = {rule.name: rule.explain(p, soc, tiling) for rule in self.rules if not rule.holds(p, soc, t)}
        if defect := self.defect(p, soc):
            broken["DEFECT"] = defect
        return broken

    def completed(self, p: Problem, soc: Soc, tiling: Tiling) -> Tiling:
        """Give a stored tiling the defaults of the knobs that were added since. It may stay illegal."""
        if tiling.keys() >= self._knob_set:
            return tiling
        values = self.defaults(p, soc, tiling) | tiling
        return {name: values[name] for name in self.knob_names if name in values} | tiling

    def legality_digest(self) -> str:
        """Name today's knobs and rules. When it changes, the kernel's stored answers are decided again."""
        stated = [[knob.name, knob.low, knob.high] for knob in self.knobs], [rule.text for rule in self.rules]
        return hashlib.sha256(json.dumps(stated).encode()).hexdigest()[:16]

    def candidates(self, p: Problem, soc: Soc, rows: int = 20_000) -> Iterator[Table]:
        """Give all candidates, which can be millions, in tables of at most `rows`."""

        def walk(table: Table, moves: tuple[Move, ...]) -> Iterator[Table]:
            table = self.keep_legal(p, soc, table)
            step = max(1, rows // 64) if moves else rows
            for start in range(0, len(table), step):
                part = table.take(slice(start, start + step))
                yield from walk(moves[0](p, soc, part), moves[1:]) if moves else (part,)

        return walk(self.seeds(p, soc), self.moves)

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        """Give values for the knobs that a user may leave out."""
        return self.stock(p, soc) or {}

    def parse_tiling(self, p: Problem, soc: Soc, values: Mapping[str, object]) -> Tiling:
        """Read text or JSON values by knob name. Blanks take their defaults; other names are ignored."""
        given = {
            name: parse_int(name, values[name]) for name in self.knob_names if not is_blank(values.get(name))
        }
        if len(given) < len(self.knobs):
            given = self.defaults(p, soc, given) | given
        for name in self.knob_names:
            if name not in given:
                raise FieldError(name, f"is required for {self.name}")
        return {name: given[name] for name in self.knob_names}

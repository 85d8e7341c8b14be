"""Everything that a header answers: stored problems, ranges of M around them, and fallbacks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial

from db import Answer, Database, workloads
from db.usage import Usage
from search_spaces import L2, FieldError, Kernel, Problem, Soc, Table, Target, Tiling
from search_spaces.kernels.catlass.variants import Variant
from search_spaces.kinds import kinds, with_m
from tuner.answers import Resolver
from tuner.answers.evidence import Key, key_of
from tuner.answers.failed import FailedTilings
from tuner.answers.fallbacks import any_shape_tiling
from tuner.answers.layers import has_ranges
from tuner.answers.prediction import predicted_answer, rated_answer
from tuner.answers.ranges import Range, cover, joined, spans_of
from tuner.cost_model import CostModel
from tuner.exports.cpp.variants import Selection, best_launch, pick_variants

FINE_LAYERS = 100
"""Fine ranges take most of a second for each layer, so only those with the most time at stake get them."""

Track = Callable[[Sequence[Target]], Iterable[Target]]


@dataclass(frozen=True)
class HeaderContents:
    soc: Soc
    kernel: Kernel
    l2: L2
    stored: list[Answer]
    layers: dict[Problem, list[Range]]
    fallbacks: dict[Problem, Tiling]
    """By kind."""
    selection: Selection | None
    """Under a limit on variants."""

    def variants(self) -> list[Variant]:
        return sorted({Variant.of(*pair) for pair in self._tilings()}) if self.kernel.has_variants else []

    def _tilings(self) -> Iterator[tuple[Problem, Tiling]]:
        yield from ((answer.target.problem, answer.tiling or {}) for answer in self.stored)
        yield from ((p, part.tiling or {}) for p, ranges in self.layers.items() for part in ranges)
        yield from self.fallbacks.items()


@dataclass(frozen=True)
class _Chooser:
    """Picks tilings that have not failed, from the kernel's whole space or from the given variants alone."""

    model: CostModel
    failed: FailedTilings
    variants: Sequence[Variant] = ()

    def best(self, failed: Set[Key], target: Target) -> Answer:
        if self.variants:
            return rated_answer(self.model, target, best_launch(self.model, target, self.variants, failed))
        return predicted_answer(self.model, target, failed)

    def fallback(self, target: Target) -> Tiling:
        """Give a tiling for any shape. With no split and all cores, a variant is one."""
        failed = self.failed.of_kind(target)
        tilings = [v.tiling(target.soc.cube_cores) for v in self.variants if v.serves(target.problem)]
        tilings = [tiling for tiling in tilings if key_of(tiling) not in failed]
        if tilings:
            table = target.keep_legal(Table.of(tilings))
            return table.row(int(self.model.predict(target, table).argmin()))
        return any_shape_tiling(target, failed)

    def compiled(self, answer: Answer) -> Answer:
        target = answer.target
        if not self.variants or Variant.of(target.problem, answer.tiling or {}) in self.variants:
            return answer
        return self.best(self.failed.of(target), target)


def header_contents(
    db: Database,
    soc: Soc,
    kernel: Kernel,
    l2: L2,
    max_variants: int | None = None,
    track: Track = iter,
    workload: str | None = None,
) -> HeaderContents:
    if max_variants is not None and not kernel.has_variants:
        raise FieldError("max_variants", f"{kernel.name} takes its tiles at run time, and needs no variants")
    resolver = Resolver.load(db, soc)
    with db.read() as connection:
        used = workloads.usage_in(connection, soc, workload)
    targets = resolver.stored_targets(soc, kernel, l2, None if workload is None else used)
    model, failed = resolver.models.for_soc(soc), resolver.failed
    # An M with a failure gets the same answer as a lookup, and not its range's.
    layers = dict.fromkeys(with_m(target, 1) for target in targets)
    targets = list(dict.fromkeys([*targets, *(t for layer in layers for t in failed.in_layer(layer))]))
    # An answer with no tiling says that the vendor's own is faster, which a header cannot give.
    stored = [
        a if a.tiling else predicted_answer(model, a.target, failed.of(a.target))
        for a in resolver.each(targets)
    ]
    if not kernel.carries_over:
        return HeaderContents(soc, kernel, l2, stored, {}, {}, None)
    calls = [used.get(answer.target.problem.key, Usage()).calls for answer in stored]
    chooser, selection = _Chooser(model, failed), None
    if max_variants is not None and stored:
        selection = pick_variants(model, stored, calls, max_variants, failed)
        chooser = _Chooser(model, failed, selection.variants)
        stored = [chooser.compiled(answer) for answer in stored]
    fallbacks = {kind: chooser.fallback(Target(soc, kernel, kind, l2)) for kind in kinds(kernel, soc)}
    return HeaderContents(
        soc, kernel, l2, stored, _layers(chooser, stored, calls, track), fallbacks, selection
    )


def _layers(
    chooser: _Chooser, stored: Sequence[Answer], calls: Sequence[int], track: Track
) -> dict[Problem, list[Range]]:
    """Cover each stored problem's other Ms."""
    known: dict[Target, list[Tiling]] = defaultdict(list)
    stakes: dict[Target, float] = defaultdict(float)
    for answer, count in zip(stored, calls, strict=True):
        if has_ranges(answer.target):
            layer = with_m(answer.target, 1)
            known[layer].append(answer.tiling or {})
            stakes[layer] += answer.time_us * count
    ranges = {}
    for rank, layer in enumerate(track(sorted(known, key=lambda layer: -stakes[layer]))):
        failed = chooser.failed.of_layer(layer)
        pool = [*(tiling for tiling in known[layer] if key_of(tiling) not in failed), chooser.fallback(layer)]
        search = partial(chooser.best, failed)
        covering = partial(
            cover, chooser.model, {layer: pool}, search, coarse=rank >= FINE_LAYERS, guarded=True
        )
        ranges[layer.problem] = joined([covering(span) for span in spans_of(layer)])
    return ranges

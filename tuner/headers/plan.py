"""Everything that a header answers: stored problems, ranges of M around them, and fallbacks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from db import Answer, Database, answers, failed_tilings, usage
from db.failed_tilings import Failure
from search_spaces import L2, FieldError, Kernel, Problem, Soc, Table, Target, Tiling
from tuner.cost_model import CostModel, best_tiling
from tuner.failed import FailedTilings
from tuner.headers.ranges import Range, cover
from tuner.headers.shapes import kinds, ordinary_tiling, with_m
from tuner.headers.variants import Selection, Variant, best_launch, has_variants, pick_variants
from tuner.predictions import Models, is_current
from tuner.search.settle import unfailed_prediction

FINE_FAMILIES = 100
"""Fine ranges take a few seconds for each family, so only those with the most time at stake get them."""

Track = Callable[[Sequence[Target]], Iterable[Target]]


@dataclass(frozen=True)
class Plan:
    """A family is a problem without its M, written with an M of 1. A kind is one without its shape."""

    soc: Soc
    kernel: Kernel
    l2: L2
    stored: list[Answer]
    families: dict[Problem, list[Range]]
    fallbacks: dict[Problem, Tiling]
    """By kind."""
    selection: Selection | None
    """Under a limit on variants."""

    def variants(self) -> list[Variant]:
        return sorted({Variant.of(*pair) for pair in self._tilings()}) if has_variants(self.kernel) else []

    def _tilings(self) -> Iterator[tuple[Problem, Tiling]]:
        yield from ((answer.target.problem, answer.tiling or {}) for answer in self.stored)
        yield from ((p, part.tiling) for p, ranges in self.families.items() for part in ranges)
        yield from self.fallbacks.items()


@dataclass(frozen=True)
class _Chooser:
    """Picks tilings from the kernel's whole space, or from the given variants alone."""

    model: CostModel
    variants: Sequence[Variant] = ()

    def best(self, target: Target) -> Tiling:
        if self.variants:
            return best_launch(self.model, target, self.variants)
        return best_tiling(self.model, target)[0]

    def fallback(self, target: Target) -> Tiling:
        """With no split and all cores, a variant is legal for any shape."""
        tilings = [v.tiling(target.soc.cube_cores) for v in self.variants if v.serves(target.problem)]
        if not tilings:
            return ordinary_tiling(target)
        table = target.keep_legal(Table.of(tilings))
        return table.row(int(self.model.predict(target, table).argmin()))

    def compiled(self, answer: Answer) -> Answer:
        if not self.variants or Variant.of(answer.target.problem, answer.tiling or {}) in self.variants:
            return answer
        tiling = self.best(answer.target)
        return Answer(answer.target, tiling, "model", self.model.predict_one(answer.target, tiling), None)


def make_plan(
    db: Database, soc: Soc, kernel: Kernel, l2: L2, max_variants: int | None = None, track: Track = iter
) -> Plan:
    if max_variants is not None and not has_variants(kernel):
        raise FieldError("max_variants", f"{kernel.name} takes its tiles at run time, and needs no variants")
    model = Models.load(db).for_soc(soc)
    with db.read() as connection:
        found = list(answers.of_soc(connection, soc, kernel=kernel.name, l2=l2))
        used = usage.of_soc(connection, soc)
        failures = list(failed_tilings.read(connection, soc=soc.name, kernel=kernel.name))
    stored = _exact_answers(model, found, failures)
    calls = [used.get(answer.target.problem.key, usage.Usage()).calls for answer in stored]
    chooser, selection = _Chooser(model), None
    if max_variants is not None and stored:
        selection = pick_variants(model, stored, calls, max_variants)
        chooser = _Chooser(model, selection.variants)
        stored = [chooser.compiled(answer) for answer in stored]
    fallbacks = {kind: chooser.fallback(Target(soc, kernel, kind, l2)) for kind in kinds(kernel, soc)}
    return Plan(soc, kernel, l2, stored, _families(chooser, stored, calls, track), fallbacks, selection)


def _exact_answers(model: CostModel, found: Sequence[Answer], failures: Sequence[Failure]) -> list[Answer]:
    """Also for any other M at which a tiling failed, since its range might give that very tiling."""
    failed = FailedTilings(failures)
    targets = dict.fromkeys(answer.target for answer in found)
    families = {with_m(target, 1).problem: target for target in targets}
    for problem in map(Problem.from_key, sorted({failure.problem for failure in failures})):
        if sibling := families.get(replace(problem, m=1)):
            targets.setdefault(with_m(sibling, problem.m))
    serving = {answer.target: answer for answer in found if _can_serve(answer, model)}
    return [serving.get(t) or unfailed_prediction(model, t, failed.of(t)) for t in targets]


def _can_serve(answer: Answer, model: CostModel) -> bool:
    """An answer with no tiling says that the vendor's own is faster, which a header cannot give."""
    tiling = answer.tiling
    return tiling is not None and is_current(answer, model) and not answer.target.violations(tiling)


def _families(
    chooser: _Chooser, stored: Sequence[Answer], calls: Sequence[int], track: Track
) -> dict[Problem, list[Range]]:
    """A vector A has only one M, and IBShare may fit at no other."""
    known: dict[Target, list[Tiling]] = defaultdict(list)
    stakes: dict[Target, float] = defaultdict(float)
    for answer, count in zip(stored, calls, strict=True):
        p = answer.target.problem
        if p.format_a != "vector" and p.ib_share == "none":
            family = with_m(answer.target, 1)
            known[family].append(answer.tiling or {})
            stakes[family] += answer.time_us * count
    ranges = {}
    for rank, family in enumerate(track(sorted(known, key=lambda family: -stakes[family]))):
        pool = [*known[family], chooser.fallback(family)]
        ranges[family.problem] = cover(
            chooser.model, family, chooser.best, pool, coarse=rank >= FINE_FAMILIES
        )
    return ranges

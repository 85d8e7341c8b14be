"""Ranges of M as answers: all that decides a layer's ranges, and the answer that they give for one M."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from db import Answer
from db.answers import NO_TIME
from search_spaces import KERNELS, L2, Kernel, Problem, Soc, Target, Tiling
from search_spaces.kinds import largest_m, with_m
from search_spaces.problem import layer_of
from tuner.answers.evidence import Key, key_of
from tuner.answers.prediction import storable_prediction
from tuner.answers.ranges import Cover, Range, Search, Span, cover, joined, spans_of
from tuner.answers.resolve import Resolver
from tuner.cost_model import CostModel

_ALIGNED_M = 256
_FAR_BEHIND = 1.1
"""A kernel that takes this many times its family's best is not worth fine ranges of its own."""
_PROBED_MS = (16, 64, 256, 1024, 4096, 8192)


def has_ranges(layer: Target) -> bool:
    """Say whether a layer's Ms can share tilings. A vector A has one M, and IBShare may fit at no other."""
    kernel, p = layer.kernel, layer.problem
    if not kernel.carries_over or not layer.has_model or p.format_a == "vector" or p.ib_share != "none":
        return False
    return kernel.refusal(with_m(layer, min(_ALIGNED_M, largest_m(p))).problem, layer.soc) is None


@dataclass(frozen=True)
class RangeAnswers:
    """One span's cover, as answers. Giving one runs no model."""

    model: CostModel
    layer: Target
    cover: Cover

    def answer(self, problem: Problem) -> Answer | None:
        """Give the answer for one M of the span, or None in a gap."""
        found = self.cover.range_at(problem.m)
        if found.kernel is None:
            return None
        time_us = self.cover.time_us(problem.m)
        target = Target(self.layer.soc, found.kernel, problem, self.layer.l2)
        low_us, high_us = self.model.interval(target, time_us)
        return Answer(target, found.tiling, "range", time_us, None, low_us=low_us, high_us=high_us)


@dataclass(frozen=True)
class Layer:
    """Everything that decides the ranges of one layer for some kernels. It can be pickled."""

    model: CostModel
    measured: dict[Target, list[Tiling]]
    """For each kernel that has ranges here, the tilings that won at some M."""
    failed: dict[Target, frozenset[Key]]
    coarse: bool = False
    """Whether `all_ranges` may lose more, to take a tenth of the time."""

    @classmethod
    def of(cls, resolver: Resolver, soc: Soc, kernels: Sequence[Kernel], problem: Problem, l2: L2) -> "Layer":
        """Gather it. A kernel whose tilings must be `resized` for each M is left out: only a header can."""
        targets = (Target(soc, kernel, layer_of(problem), l2) for kernel in kernels)
        layers = [t for t in targets if type(t.kernel).resized is Kernel.resized and has_ranges(t)]
        failed = {layer: resolver.failed.of_layer(layer) for layer in layers}
        measured = {
            layer: [
                tiling
                for tiling in resolver.stored.winners_in_layer(layer)
                if key_of(tiling) not in failed[layer] and tuple(tiling) == layer.kernel.knob_names
            ]
            for layer in layers
        }
        return cls(resolver.models.for_soc(soc), measured, failed)

    def answers(self, span: Span) -> RangeAnswers:
        """Run the model over one span."""
        found = cover(self.model, self.measured, self._best, span)
        return RangeAnswers(self.model, next(iter(self.measured)), found)

    def names(self) -> list[str]:
        """Name its kernels, and first the families that have no other kernel with ranges for this layer."""
        some = next(iter(self.measured))
        others = (replace(some, kernel=kernel) for kernel in list(KERNELS.values()))
        lacking = {t.kernel.family for t in others if t not in self.measured and has_ranges(t)}
        families = sorted({layer.kernel.family for layer in self.measured} - lacking)
        return [*families, *(layer.kernel.name for layer in self.measured)]

    def all_ranges(self) -> dict[str, list[Range]]:
        """Cover every M under each of its `names`, with no search made twice."""
        search = cache(self._best)
        return {name: self._ranges_of(name, search) for name in self.names()}

    def _ranges_of(self, name: str, search: Search) -> list[Range]:
        """Cover every M with one kernel, or with a family."""
        known = {
            t: tilings for t, tilings in self.measured.items() if name in (t.kernel.name, t.kernel.family)
        }
        covers = []
        for span in spans_of(next(iter(known))):
            coarse = self.coarse or self._is_far_behind(known, search, span)
            covers.append(cover(self.model, known, search, span, coarse=coarse))
        return joined(covers)

    def _is_far_behind(self, known: Mapping[Target, list[Tiling]], search: Search, span: Span) -> bool:
        """Say whether these kernels have no measured winner, and trail their family all through a span."""
        if any(known.values()):
            return False
        some = next(iter(known))
        family = [t for t in self.measured if t.kernel.family == some.kernel.family]

        def best_us(layers: Iterable[Target], m: int) -> float:
            return min((best.time_us for t in layers if (best := search(with_m(t, m)))), default=NO_TIME)

        ms = [m for m in _PROBED_MS if span[0] <= m <= min(span[1], largest_m(some.problem))]
        return bool(ms) and all(best_us(known, m) > _FAR_BEHIND * best_us(family, m) for m in ms)

    def _best(self, target: Target) -> Answer | None:
        return storable_prediction(self.model, target, self.failed[with_m(target, 1)])

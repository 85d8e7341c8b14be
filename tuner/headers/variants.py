"""What a CATLASS kernel fixes at compile time, and the few such variants that serve a workload best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from db import Answer
from search_spaces import FieldError, Kernel, Problem, Table, Target, Tiling
from search_spaces.dtypes import FRACTAL_ROWS
from search_spaces.kernels.catlass.space import vary_cores
from search_spaces.table import Floats
from tuner.cost_model import CostModel
from tuner.headers.shapes import largest_m, with_m
from tuner.predictions import predicted_answer

# Positions in this tuple are part of every tiling key, so a new type goes at the end.
DTYPES = ("fp16", "bf16", "fp32", "int8", "int4", "int32", "fp8", "fp8_e5m2", "fp4")
_SIDES = ("l1_m", "l1_n", "l1_k", "l0_k")
_SPLITS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24)
_MOST_CANDIDATES = 256
_PROBED_FAMILIES = 16
_PROBED_MS = (16, 64, 200, 600, 2000, 8192)


def has_variants(kernel: Kernel) -> bool:
    return kernel.family == "catlass" and kernel.name != "catlass.dynamic"


@dataclass(frozen=True, order=True)
class Variant:
    dtype: str
    bias: bool
    l1_m: int
    l1_n: int
    l1_k: int
    l0_k: int
    swizzle_offset: int
    swizzle_direction: int

    @classmethod
    def of(cls, p: Problem, tiling: Tiling) -> "Variant":
        knobs = (*_SIDES, "swizzle_offset", "swizzle_direction")
        return cls(p.dtype, p.bias, *(tiling[name] for name in knobs))

    @property
    def key(self) -> int:
        """The fields themselves, packed: a key never changes, and no two variants share one."""
        key = DTYPES.index(self.dtype) << 1 | self.bias
        for side in _SIDES:
            key = key << 12 | getattr(self, side) // FRACTAL_ROWS
        return key << 9 | self.swizzle_offset << 1 | self.swizzle_direction

    @property
    def element_type(self) -> str:
        """A tile that fits one type, or fits without a bias, can fail to compile for another."""
        return self.dtype + "_bias" * self.bias

    def serves(self, p: Problem) -> bool:
        return (self.dtype, self.bias) == (p.dtype, p.bias)

    def tiling(self, cores: int) -> Tiling:
        return {
            **{side: getattr(self, side) for side in _SIDES[:3]},
            **{"l0_m": self.l1_m, "l0_n": self.l1_n, "l0_k": self.l0_k},
            **{"swizzle_offset": self.swizzle_offset, "swizzle_direction": self.swizzle_direction},
            **{"split_k": 1, "cores": cores},
        }


def launches(model: CostModel, target: Target, variants: Sequence[Variant]) -> tuple[Table, Floats]:
    """The legal ways to launch the variants, with their times. Column `variant` says whose each is."""
    p, soc = target.problem, target.soc
    table = Table.of([v.tiling(soc.cube_cores) | {"variant": place} for place, v in enumerate(variants)])
    table = table.take(np.array([v.serves(p) for v in variants])).cross(split_k=_SPLITS)
    table = vary_cores(p, soc, target.keep_legal(table))
    return table, model.predict(target, table)


def best_launch(model: CostModel, target: Target, variants: Sequence[Variant]) -> Tiling:
    table, times = launches(model, target, variants)
    row = table.row(int(times.argmin()))
    return {name: row[name] for name in target.kernel.knob_names}


@dataclass(frozen=True)
class Selection:
    variants: list[Variant]
    loss: float
    """Predicted, as a share of the workload's time."""
    loss_elsewhere: float
    """Predicted, as the mean over a few other Ms of the same problems."""


def pick_variants(model: CostModel, stored: Sequence[Answer], calls: Sequence[int], most: int) -> Selection:
    """The answers' variants that lose least over the workload. Any room that is left goes to other Ms.

    A problem loses nothing on its own variant. Any other costs it what the model says, and is never a gain.
    """
    stakes = np.array([answer.time_us * count for answer, count in zip(stored, calls, strict=True)])
    by_stake = [stored[place] for place in np.argsort(-stakes, kind="stable")]
    leaders = {variant.element_type: variant for variant in map(_own, reversed(by_stake))}
    if most < len(leaders):
        types = ", ".join(sorted(leaders))
        raise FieldError("max_variants", f"must be at least {len(leaders)}, one for each of {types}")
    chosen, loss = list(dict.fromkeys(map(_own, by_stake))), 0.0
    if len(chosen) > most:
        candidates = list(dict.fromkeys([*leaders.values(), *chosen[: max(_MOST_CANDIDATES, most)]]))
        costs = stakes[:, None] * np.array([_slowdowns(model, answer, candidates) for answer in stored])
        columns = _swapped(costs, _extended(costs, list(range(len(leaders))), most))
        chosen = [candidates[column] for column in columns]
        loss = costs[:, columns].min(axis=1).sum() / stakes.sum() - 1

    probes = [predicted_answer(model, target) for target in _other_ms(by_stake)]
    candidates = list(dict.fromkeys([*chosen, *map(_own, probes)]))
    costs = np.array([_slowdowns(model, probe, candidates) for probe in probes])
    columns = _extended(costs, list(range(len(chosen))), most)
    elsewhere = costs[:, columns].min(axis=1).mean() - 1
    return Selection(sorted(candidates[column] for column in columns), float(loss), float(elsewhere))


def _own(answer: Answer) -> Variant:
    return Variant.of(answer.target.problem, answer.tiling or {})


def _other_ms(stored: Sequence[Answer]) -> list[Target]:
    families = list(dict.fromkeys(with_m(answer.target, 1) for answer in stored))[:_PROBED_FAMILIES]
    return [with_m(family, min(m, largest_m(family.problem))) for family in families for m in _PROBED_MS]


def _slowdowns(model: CostModel, answer: Answer, candidates: Sequence[Variant]) -> Floats:
    table, times = launches(model, answer.target, candidates)
    slowdowns = np.full(len(candidates), np.inf)
    np.minimum.at(slowdowns, table.variant, times / model.predict_one(answer.target, answer.tiling or {}))
    # A hair above 1, so that a measured winner keeps its variant against the model's favourite.
    slowdowns = np.maximum(slowdowns, 1 + 1e-6)
    own = _own(answer)
    return np.where([variant == own for variant in candidates], 1.0, slowdowns)


def _totals(costs: Floats, kept: list[int]) -> Floats:
    """For each column: the sum of the rows' least costs if it joins the kept ones."""
    totals: Floats = np.minimum(costs[:, kept].min(axis=1, keepdims=True, initial=np.inf), costs).sum(axis=0)
    return totals


def _extended(costs: Floats, columns: list[int], most: int) -> list[int]:
    while len(columns) < most and (totals := _totals(costs, columns)).min() < totals[columns[0]]:
        columns = [*columns, int(totals.argmin())]
    return columns


def _swapped(costs: Floats, columns: list[int]) -> list[int]:
    """Exchanges one column at a time until no exchange helps."""
    while True:
        before = list(columns)
        for place, column in enumerate(before):
            totals = _totals(costs, columns[:place] + columns[place + 1 :])
            if totals.min() < totals[column]:
                columns = [*columns[:place], int(totals.argmin()), *columns[place + 1 :]]
        if columns == before:
            return columns

"""A short list of the best legal tilings of one problem, for a user to time by hand or to paste."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from db import Answer
from db.answers import NO_TIME
from search_spaces import FieldError, Refused, Table, Target, Tiling
from search_spaces.table import Floats
from search_spaces.wording import knobs_text
from tuner.answers.evidence import key_of
from tuner.answers.prediction import rated_answer
from tuner.answers.resolve import Resolver
from tuner.cost_model import CostModel, shortlist

_LEADERS = 48
"""How many tilings with the fixed values are varied by each of the kernel's moves."""
_MORE_TABLES = 20
"""How far into all of a kernel's candidates to look, where its short list has too few."""


def best_candidates(resolver: Resolver, targets: Sequence[Target], top: int, fixed: Tiling) -> list[Answer]:
    """Give up to `top` legal tilings that have the `fixed` values and have not failed.

    The answer of a lookup leads, if it has those values. The others follow by predicted time. One tile in ten
    block orders would teach nothing, so a tile comes up twice only when there is no other left.
    """
    targets = _with_knobs(targets, fixed)
    model = resolver.models.for_soc(targets[0].soc)
    listed = []
    with suppress(Refused):
        best = resolver.resolve(targets)
        if best.tiling and fixed.items() <= best.tiling.items():
            listed.append(best)
    others = []
    for target in targets:
        leading = [answer.tiling for answer in listed if answer.tiling and answer.target == target]
        unwanted = resolver.failed.of(target) | set(map(key_of, leading))
        pool = _pool(model, target, fixed, top + len(unwanted))
        pool = pool.take(np.array([key_of(tiling) not in unwanted for tiling in pool], dtype=bool))
        others += [(*rated, target) for rated in islice(_varied_first(model, target, pool, leading), top)]
    chosen = sorted(others, key=lambda each: each[:2])[: top - len(listed)]
    for _, time_us, tiling, target in sorted(chosen, key=lambda each: each[1]):
        if target.has_model:
            listed.append(rated_answer(model, target, tiling, time_us))
        else:
            listed.append(Answer(target, tiling, "fallback", NO_TIME, None))
    if not listed:
        raise _nothing_left(targets[0], fixed)
    return listed


def _with_knobs(targets: Sequence[Target], fixed: Tiling) -> list[Target]:
    """Keep the kernels that have every fixed knob, and whose range for it holds its value."""
    kept = list(targets)
    for name, value in fixed.items():
        knobs = {target: knob for target in kept for knob in target.kernel.knobs if knob.name == name}
        if not knobs:
            names = dict.fromkeys(known for target in kept for known in target.kernel.knob_names)
            raise FieldError("fix", f"there is no knob {name!r}; the knobs are {', '.join(names)}")
        kept = [target for target, knob in knobs.items() if knob.low <= value <= knob.high]
        if not kept:
            low, high = min(knob.low for knob in knobs.values()), max(knob.high for knob in knobs.values())
            raise FieldError("fix", f"{name} is from {low} to {high}, not {value}")
    return kept


def _pool(model: CostModel, target: Target, fixed: Tiling, wanted: int) -> Table:
    """Gather distinct legal tilings with the fixed values: the promising ones, and more if those are few."""
    kernel, p, soc = target.kernel, target.problem, target.soc
    promising = shortlist(model, target)[0] if target.has_model else kernel.ordinary_tilings(p, soc)
    pool = _with_values(target, promising, fixed)
    if fixed and target.has_model:
        # What suits the fixed values is not what suited the free ones, so the other knobs are varied again.
        for move in kernel.moves:
            if len(pool):
                leaders = pool.take(np.argsort(_times(model, target, pool), kind="stable")[:_LEADERS])
                pool = Table.join([pool, _with_values(target, move(p, soc, leaders), fixed)]).distinct()
    if len(pool) < wanted:
        for table in islice(kernel.candidates(p, soc), _MORE_TABLES):
            pool = Table.join([pool, _with_values(target, table, fixed)]).distinct()
            if len(pool) >= wanted:
                break
    return pool


def _with_values(target: Target, table: Table, fixed: Tiling) -> Table:
    """Set the fixed knobs in each row, and keep the legal rows."""
    return target.keep_legal(
        Table.join(table.set(**values) for values in _settings(target, fixed))
    ).distinct()


def _settings(target: Target, fixed: Tiling) -> list[Tiling]:
    """Give the fixed values with those that follow from them, as `l0_m` does from `l1_m`, and without."""
    plain, implied = (target.kernel.defaults(target.problem, target.soc, given) for given in ({}, fixed))
    following = {name: value for name, value in implied.items() if plain.get(name) != value}
    return [following | fixed, fixed] if following else [fixed]


def _times(model: CostModel, target: Target, table: Table) -> Floats:
    return model.predict(target, table) if target.has_model else np.full(len(table), NO_TIME)


def _varied_first(
    model: CostModel, target: Target, pool: Table, leading: list[Tiling]
) -> Iterator[tuple[bool, float, Tiling]]:
    """Give the fastest tiling of each tile, and then the others. The flag says that a tile is a repeat."""
    if not len(pool):
        return
    times = _times(model, target, pool)
    order = np.argsort(times, kind="stable")
    repeats = np.zeros(len(pool), dtype=bool)
    if target.has_model:
        s = target.schedule(Table.join([*map(Table, leading), pool.take(order)]))
        tiles = np.column_stack([s.task_m, s.task_n, s.l1_ka, s.split_k])
        firsts = np.unique(tiles, axis=0, return_index=True)[1] - len(leading)
        repeats = ~np.isin(np.arange(len(pool)), firsts)
    for place in np.argsort(repeats, kind="stable"):
        yield bool(repeats[place]), float(times[order[place]]), pool.row(order[place])


def _nothing_left(target: Target, fixed: Tiling) -> FieldError:
    """Explain an empty list by the rules that the fixed values break in the tiling that breaks fewest."""
    kernel, p, soc = target.kernel, target.problem, target.soc
    ordinary, settings = islice(kernel.ordinary_tilings(p, soc), 200), _settings(target, fixed)
    tried = [target.violations(tiling | values) for tiling in ordinary for values in settings]
    broken = min(tried, key=len, default={})
    if not fixed or not broken:
        return Refused("kernel", f"{kernel.name}: every tiling that it offers here is illegal or has failed")
    rules = "; ".join(f"{name}: {text}" for name, text in broken.items())
    return FieldError("fix", f"found no legal tiling of {kernel.name} with {knobs_text(fixed)} ({rules})")

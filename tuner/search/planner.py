"""Chooses the next batch for one problem, over all of its kernels."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from search_spaces import Table, Target, Tiling
from tuner.answers.evidence import Key, has_vendor_stock, key_of
from tuner.runners import Runner
from tuner.search.budget import OUR_SAMPLER, Budget
from tuner.search.candidates import Candidates
from tuner.search.optuna_samplers import OptunaSearch
from tuner.search.progress import Progress
from tuner.search.sampler import MODEL_DOUBT, TableSampler

Pick = tuple[Target, Tiling | None]
State = Mapping[Target, Progress]

LEAST_MARGIN = 0.01
"""Runs on one device drift by about this much, however well the samples of each run agree."""
_CONTENDER = 1.25
"""A kernel gets its starts when predicted within this of the family's best, or below the best measured."""
_LEAST_CHANCE = 0.05
"""The search stops once the rest of its budget is less likely than this to find a clear win."""
_LEAST_RESULTS = 8
_FINALISTS = 3
_FINALIST_SLACK = 1.05


def batch_size(trials: int) -> int:
    """Size a batch. It compiles in parallel but cannot learn from itself, so a budget makes many."""
    return min(max(trials // 8, 1), 8)


class Planner:
    """Each batch follows from the state given, so a resumed search just goes on."""

    def __init__(self, kernels: Sequence[Candidates], budget: Budget, runner: Runner) -> None:
        self._kernels = sorted(kernels, key=lambda kernel: kernel.predicted_us.min())
        self._trials, self._retimes = budget.trials, runner.retimes
        self._blank = {name: 0 for kernel in kernels for name in kernel.table.columns}
        table = Table.join(
            Table({**self._blank, **kernel.table.columns, "kernel": number})
            for number, kernel in enumerate(self._kernels)
        )
        prior_us = np.concatenate([kernel.predicted_us for kernel in self._kernels])
        doubts = [kernel.doubt for kernel in kernels]
        self._is_modelled = all(doubt == MODEL_DOUBT for doubt in doubts)
        # A user's kernel is only like the modelled one, so the model cannot rule out its untried tilings.
        self._may_stop_early = self._is_modelled and not runner.runs_commands
        if None in doubts:
            self._sampler = TableSampler(table, None, budget.seed)
        else:
            self._sampler = TableSampler(table, prior_us, budget.seed, max(filter(None, doubts)))
        self._optunas = None if budget.sampler == OUR_SAMPLER else OptunaSearch(table, budget)

    def next_batch(self, state: State, spent: int) -> list[Pick]:
        """Choose what to measure. Nothing means that the budget is spent, or no tiling is worth a trial."""
        left = self._trials - spent
        reserved = min(self._trials // 5, 2 * _FINALISTS) if self._retimes else 0
        room = min(batch_size(self._trials), left - reserved)
        batch: list[Pick] = []
        if room > 0 and not all(progress.is_out_of_reach for progress in state.values()):
            batch = self._openings(state, spent)[:room] or self._proposals(state, room, left)
        if not batch and self._retimes:
            batch = self._missing_stock(state) or _finalists(state)
        return _probing(batch, state)[: max(left, 0)]

    def _openings(self, state: State, spent: int) -> list[Pick]:
        limit_us = max(self._kernels[0].predicted_us.min() * _CONTENDER, _best_us(state) or 0)
        kernels = [
            kernel
            for kernel in self._kernels
            if not state[kernel.target].is_out_of_reach
            and (
                kernel.predicted_us.min() <= limit_us
                or kernel.has_winner
                or state[kernel.target].timed
                or not self._is_modelled
            )
        ]
        picks: list[Pick] = [(kernel.target, None) for kernel in kernels if has_vendor_stock(kernel.target)]
        picks += [(kernel.target, tiling) for kernel in kernels for tiling in kernel.starts]
        if spent < self._trials / 2:
            picks += [(kernel.target, tiling) for kernel in kernels for tiling in kernel.warm_starts]
        untried = {(t, key_of(tiling)): (t, tiling) for t, tiling in picks if not state[t].is_tried(tiling)}
        return list(untried.values())

    def _missing_stock(self, state: State) -> list[Pick]:
        """Give the stock tiling of each kernel that the study reached late, which still has to beat it."""
        return [
            (kernel.target, stock)
            for kernel in self._kernels
            if (stock := kernel.target.stock()) in kernel.starts
            and state[kernel.target].timed
            and not state[kernel.target].is_tried(stock)
        ]

    def _proposals(self, state: State, count: int, left: int) -> list[Pick]:
        results = [pair for pair in self._results(state) if self._sampler.row_of(pair[0]) is not None]
        count = min(count, len(self._sampler.table) - len(results))
        if self._optunas:
            return list(map(self._pick, self._optunas.propose(results, count)))
        study = self._sampler.study(results)
        best_us = _best_us(state)
        timed = sum(time_us is not None for _, time_us in results)
        if self._may_stop_early and best_us and timed >= _LEAST_RESULTS:
            chance = self._sampler.chance_to_beat(study, best_us / (1 + LEAST_MARGIN), left)
            if chance < _LEAST_CHANCE:
                return []
        return [self._pick(study.ask(self._sampler.space).params) for _ in range(count)]

    def _results(self, state: State) -> Iterator[tuple[Tiling, float | None]]:
        for number, kernel in enumerate(self._kernels):
            progress = state[kernel.target]
            times: dict[Key, float | None] = {key: timing.time_us for key, timing in progress.timed.items()}
            times |= dict.fromkeys(sorted(filter(None, progress.failed)))
            for key, time_us in times.items():
                if key is not None:
                    yield {**self._blank, **dict(key), "kernel": number}, time_us

    def _pick(self, params: Tiling) -> Pick:
        target = self._kernels[params["kernel"]].target
        return target, {name: params[name] for name in target.kernel.knob_names}


def _best_us(state: State) -> float | None:
    return min(filter(None, (progress.best_us for progress in state.values())), default=None)


def _finalists(state: State) -> list[Pick]:
    """Time the leader three times, so that one lucky result cannot set its median, and its rivals twice."""
    timed = [(target, timing) for target, progress in state.items() for timing in progress.timed.values()]
    if len(timed) < 2:
        return []
    top = sorted(timed, key=lambda pair: pair[1].time_us)[:_FINALISTS]
    return [
        (target, timing.tiling)
        for place, (target, timing) in enumerate(top)
        if timing.time_us <= top[0][1].time_us * _FINALIST_SLACK and timing.count < (2 if place else 3)
    ]


def _probing(batch: list[Pick], state: State) -> list[Pick]:
    """Send bank rows one at a time until one has been applied: CANN ignores the bank for many problems."""
    unproven = any(
        t.kernel.has_baseline and t.stock() is None and not state[t].has_timed_tiling for t, _ in batch
    )
    return batch[:1] if unproven else batch

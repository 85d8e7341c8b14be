"""Chooses the one row for the problems that share a bank key, or says why there is none."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from itertools import islice

import sqlalchemy as sa

from db import Answer
from search_spaces import Target, Tiling
from search_spaces.kernels.cann.bank_key import UNALIGNED_K, info_dict, sharing_key
from tuner.answers.evidence import Key, MeasuredTime, Results, key_of
from tuner.cost_model import CostModel

_TILINGS_TRIED = 8


@dataclass(frozen=True)
class Member:
    """One stored problem, and what devices have shown of it under its answer's L2 policy and toolchain."""

    answer: Answer
    calls: int
    timed: dict[Key, MeasuredTime]
    failed: Set[Key]

    @classmethod
    def load(cls, connection: sa.Connection, answer: Answer, calls: int, failed: Set[Key]) -> "Member":
        """Read its timings. `failed` holds the failures of every problem with the same bank key."""
        times = Results.read(connection, answer.target).comparable(answer.target)
        timed = times.timed if times and answer.tier == "measured" else {}
        return cls(answer, calls, {key: each for key, each in timed.items() if key not in failed}, failed)

    def saving_us(self, key: Key) -> float | None:
        """Over CANN's own tiling, where both were measured."""
        if key not in self.timed or None not in self.timed:
            return None
        return self.timed[None].time_us - self.timed[key].time_us


@dataclass(frozen=True)
class Choice:
    target: Target
    tiling: Tiling
    saving_us: float | None
    """Measured, and weighted by calls. None where the row was not shown to be faster."""


def choose(members: Sequence[Member], model: CostModel | None) -> Choice | str:
    """With a model, a row that no measurement speaks against will do where none is proven."""
    target = members[0].answer.target
    if not info_dict(target.bank_operator, target.problem)["k_align_flag"]:
        return UNALIGNED_K
    options = _proven(members)
    if model is not None:
        options += _unproven(members, model)
    for option in islice(options, _TILINGS_TRIED):
        if _legal_for_whole_key(target, option.tiling):
            return option
    return "its tiling is illegal for another shape with the same key" if options else _why_not(members)


def _proven(members: Sequence[Member]) -> list[Choice]:
    """Measured no slower on each member and faster on one. Their own answer leads, then the most saved."""
    proven = []
    for key, timing in members[0].timed.items():
        savings = [(member.saving_us(key), member.calls) for member in members]
        no_slower = [saving * calls for saving, calls in savings if saving is not None and saving >= 0]
        if timing.tiling and len(no_slower) == len(members) and sum(no_slower) > 0:
            proven.append(Choice(members[0].answer.target, timing.tiling, sum(no_slower)))
    return sorted(
        proven, key=lambda c: (any(c.tiling != m.answer.tiling for m in members), -(c.saving_us or 0))
    )


def _unproven(members: Sequence[Member], model: CostModel) -> list[Choice]:
    """The members' own answers, by their predicted time over all members."""
    if any(member.answer.tiling is None for member in members):
        return []
    tilings = [
        tiling
        for tiling in filter(None, (member.answer.tiling for member in members))
        if not any(_speaks_against(member, tiling) for member in members)
    ]
    tilings.sort(
        key=lambda tiling: sum(m.calls * model.predict_one(m.answer.target, tiling) for m in members)
    )
    return [Choice(members[0].answer.target, tiling, None) for tiling in tilings]


def _speaks_against(member: Member, tiling: Tiling) -> bool:
    slower = (member.saving_us(key_of(tiling)) or 0) < 0
    return slower or key_of(tiling) in member.failed or bool(member.answer.target.violations(tiling))


def _legal_for_whole_key(target: Target, tiling: Tiling) -> bool:
    problems = sharing_key(target.bank_operator, target.problem)
    taken = (p for p in problems if target.kernel.refusal(p, target.soc) is None)
    return not any(replace(target, problem=p).violations(tiling) for p in taken)


def _why_not(members: Sequence[Member]) -> str:
    if len(members) > 1 and any(member.timed for member in members):
        return "they share a key, and no one tiling was measured no slower than CANN's on each"
    answer = members[0].answer
    if answer.source != "measured":
        return "predicted, not measured"
    if answer.stale:
        return "measured with another toolchain"
    if answer.stock_us is None:
        return "CANN's own tiling was not measured, so no gain is shown"
    return "nothing was measured faster than CANN's own tiling"

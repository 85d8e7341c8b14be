"""Chooses the kernels that may replace torch_npu's, for a bundle, the exported module and the service."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from db import Answer, Database, Measurement, Status, measurements, toolchains
from search_spaces import L2, Kernel, Problem, Soc
from search_spaces.kernel import DeviceProgram
from search_spaces.problem import layer_of
from search_spaces.registry import BUILT_IN_FAMILIES, DEFAULT_FAMILY, bank_kernels, kernels_named
from search_spaces.toolchain import Parts, relevant_parts
from search_spaces.wording import problem_text
from tilewright_client._npu.build import program_name
from tilewright_client._npu.winners import WINNERS_FORMAT, WINNERS_VERSION, CallProblem
from tuner.answers import Resolver
from tuner.answers.evidence import Results
from tuner.runners.npu.runner import CONVERSION_TIME, SKEWED_TIME, VENDOR_SKEWED_TIME, VENDOR_TIME


@dataclass(frozen=True)
class Winner:
    """A measured answer that beat torch_npu under the same conditions."""

    answer: Answer
    program: DeviceProgram
    vendor_us: float
    gain_us: float
    """What a call saves on the device, after its conversions, under the less favourable load."""

    @property
    def problem(self) -> Problem:
        return self.answer.target.problem

    @property
    def versions(self) -> dict[str, str]:
        return dict(relevant_parts(self.answer.target.kernel, self.answer.toolchain))


@dataclass
class Choice:
    soc: Soc
    l2: L2
    winners: list[Winner] = field(default_factory=list)
    """In the order of their problems. One problem's are in the order of their gains, the largest first."""
    left_out: list[tuple[Answer, str]] = field(default_factory=list)
    """The other measured answers, each with the reason."""

    def keep_best(self) -> None:
        """Keep one winner for each problem."""
        self.winners = list({winner.problem: winner for winner in reversed(self.winners)}.values())[::-1]

    def notes(self) -> list[str]:
        """List every answer that was left out, unless a faster one for its problem is in."""
        if not (self.winners or self.left_out):
            return [
                f"No CATLASS kernel has been measured with a {self.l2} L2 cache, so every call goes to "
                f"torch_npu: run {_tune(self)}."
            ]
        fastest_us = {winner.problem: winner.answer.time_us for winner in reversed(self.winners)}
        names = defaultdict(list)
        for answer, reason in self.left_out:
            target = answer.target
            if answer.stale or answer.time_us <= fastest_us.get(target.problem, math.inf):
                names[reason].append(f"{target.kernel.name} for {problem_text(target.problem)}")
        return [f"Left to torch_npu: {'; '.join(each)} ({reason})." for reason, each in names.items()]

    def sources(self) -> dict[str, str]:
        """Give the winners' sources by their names."""
        sources = (winner.program.source for winner in self.winners)
        return {program_name(source): source for source in sources if source}


def choose(db: Database, soc: Soc, l2: L2, problems: Collection[str] | None = None) -> Choice:
    """Sort a chip's measured answers into winners and the rest. `problems` narrows them by key."""
    resolver, choice = Resolver.load(db, soc), Choice(soc, l2)
    stored = map(resolver.stored_answer, resolver.stored_targets(soc, l2=l2, problems=problems))
    by_problem = defaultdict(list)
    for answer in stored:
        if answer and answer.source == "measured" and answer.tiling is not None:
            by_problem[answer.target.problem.key].append(answer)
    with db.read() as connection:
        kernels = {answer.target.kernel for answers in by_problem.values() for answer in answers}
        current = {kernel: toolchains.current(connection, soc, kernel) for kernel in kernels}
        for key, answers in by_problem.items():
            rows = list(measurements.of_soc(connection, soc, problem=key))
            for answer in answers:
                own = [row for row in rows if row.kernel == answer.target.kernel]
                times = Results(own, current[answer.target.kernel]).comparable(answer.target)
                outcome = _judged(choice, answer, rows, times.conditions.method if times else "")
                if isinstance(outcome, Winner):
                    choice.winners.append(outcome)
                else:
                    choice.left_out.append((answer, outcome))
    choice.winners.sort(key=lambda winner: (winner.problem.key, -winner.gain_us, winner.answer.rank))
    return choice


def other_l2_notes(db: Database, choice: Choice, problems: Collection[str] | None) -> list[str]:
    """List the problems that have a winner only under the L2 policy that was not asked for."""
    other = choose(db, choice.soc, "warm" if choice.l2 == "cold" else "cold", problems)
    other.keep_best()
    covered = {winner.problem for winner in choice.winners}
    left_out = [
        f"{winner.answer.target.kernel.name} for {problem_text(winner.problem)}"
        for winner in other.winners
        if winner.problem not in covered
    ]
    reason = f"it won with a {other.l2} L2 cache: export with `--l2 {other.l2}`"
    return [f"Left to torch_npu: {'; '.join(left_out)} ({reason})."] if left_out else []


def document(choices: Iterable[Choice]) -> dict[str, Any]:
    """Give the JSON that the client reads. It names each source by a digest, and holds no code."""
    return {
        "format": WINNERS_FORMAT,
        "version": WINNERS_VERSION,
        "demand_kernels": [*(kernel.name for kernel in run_time_kernels()), DEFAULT_FAMILY],
        "chips": {choice.soc.name: _chip_entry(choice) for choice in choices},
    }


def run_time_kernels() -> list[Kernel]:
    """Give the kernels that take their tiles at run time, so that a new tiling needs no new library."""
    return [kernel for kernel in kernels_named(DEFAULT_FAMILY) if not kernel.has_variants]


def _judged(choice: Choice, answer: Answer, rows: Sequence[Measurement], method: str) -> Winner | str:
    """Give the winner, or the reason that the answer is none. `rows` are all that its problem has."""
    target = answer.target
    kernel, p = target.kernel, target.problem
    if kernel.family not in BUILT_IN_FAMILIES:
        return "a user's kernel is built and launched by its own commands"
    if kernel.bank_operator:
        return "its tiling reaches CANN through a bank: use `tilewright export cann-bank`"
    if refusal := kernel.device_refusal(p, target.soc):
        return refusal
    program = kernel.device_program(p, target.soc, answer.tiling or {})
    if program.language == "python" or Problem(**_call_fields(p)) != p:
        return "no call of torch_npu's can be sent to this kernel"
    if answer.stale:
        return f"measured with another toolchain: {_tune(choice)} measures again"
    conditions = Status.OK, target.l2, method, p.loaded_groups, _vendor_parts(answer.toolchain)
    alike = [
        row
        for row in rows
        if (row.status, row.l2, row.method, row.problem.loaded_groups, _vendor_parts(row.toolchain))
        == conditions
    ]
    # torch_npu's fastest time counts, so a winner has beaten every timing of it.
    plain_times = [
        row.time_us for row in alike if row.time_us and row.kernel.bank_operator and not row.tiling
    ]
    vendor_us = min(plain_times + _times(alike, VENDOR_TIME), default=None)
    if vendor_us is None:
        return f"torch_npu was not timed beside the winner: {_tune(choice)} times both"
    own = [row for row in alike if (row.kernel, row.tiling) == (kernel, answer.tiling)]
    conversion_us = median(_times(own, CONVERSION_TIME) or [0])
    gain_us = vendor_us - answer.time_us - conversion_us
    if gain_us <= 0 or (not program.source and answer.tiling == target.stock()):
        return "no winner was faster than torch_npu"
    if (skewed := _times(own, SKEWED_TIME)) and (vendor_skewed := _times(alike, VENDOR_SKEWED_TIME)):
        gain_us = min(gain_us, min(vendor_skewed) - median(skewed) - conversion_us)
    if gain_us <= 0:
        return "faster than torch_npu only when the groups are evenly loaded"
    return Winner(answer, program, vendor_us, gain_us)


def _vendor_parts(toolchain: str) -> Parts:
    """Give the parts of a toolchain that torch_npu's own time depends on."""
    return relevant_parts(next(iter(bank_kernels().values())), toolchain)


def _times(rows: Iterable[Measurement], name: str) -> list[float]:
    """Give the times in an extra column. An imported file can hold anything there."""
    times = []
    for row in rows:
        try:
            times.append(float(row.extra.get(name, "")))
        except ValueError:
            continue
    return [time_us for time_us in times if 0 < time_us < math.inf]


def _tune(choice: Choice) -> str:
    return f"`tilewright tune WORKLOAD --soc {choice.soc.name} --l2 {choice.l2} --runner npu`"


def _call_fields(p: Problem) -> dict[str, Any]:
    return {name: getattr(p, name) for name in CallProblem._fields}


def _chip_entry(choice: Choice) -> dict[str, Any]:
    measured_ms = defaultdict(set)
    for answer in [*(winner.answer for winner in choice.winners), *(answer for answer, _ in choice.left_out)]:
        measured_ms[layer_of(answer.target.problem)].add(answer.target.problem.m)
    entries = []
    for winner in choice.winners:
        p, source = winner.problem, winner.program.source
        next_m = min((m for m in measured_ms[layer_of(p)] if m > p.m), default=None)
        entries.append(
            {
                "problem": _call_fields(p),
                "kernel": winner.answer.target.kernel.name,
                "program": source and program_name(source),
                "numbers": {name: value for name, value in winner.program.numbers.items() if name != "m"},
                "time_us": round(winner.answer.time_us, 3),
                "torch_npu_us": round(winner.vendor_us, 3),
                "gain_us": round(winner.gain_us, 3),
                "toolchain": winner.versions,
                "next_m": next_m if _holds_between(winner) else None,
            }
        )
    return {"arch": choice.soc.arch, "cores": choice.soc.cube_cores, "l2": choice.l2, "winners": entries}


def _holds_between(winner: Winner) -> bool:
    """Say whether a tiling that is right at two Ms is right at those between them.

    A transposed A has M as its stride, which decides how it is padded. A hint to torch_npu holds at any M.
    """
    kernel = winner.answer.target.kernel
    return not winner.problem.trans_a and (kernel.carries_over or not winner.program.source)

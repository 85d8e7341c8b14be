"""One Python file that calls the CATLASS winners from PyTorch, and torch_npu for everything else."""

import ast
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from keyword import iskeyword
from pathlib import Path

from db import Answer, Database, Measurement, Status, measurements
from search_spaces import L2, FieldError, Problem, Soc
from search_spaces.wording import problem_text
from tuner.answers import Resolver
from tuner.exports.output import Report, workload_problems, write_atomically
from tuner.runners.npu.runner import VENDOR_TIME

_PARTS = ("build", "operands", "launcher", "calls")
_NAMED_PROBLEMS = 5
_TAKEN_NAMES = {"torch", "torch_npu", *sys.stdlib_module_names}
_HEADER = '''"""Matmuls tuned by Tilewright for {soc}, with a {l2} L2 cache.

`matmul` and `quant_matmul` launch a CATLASS kernel where one was measured faster than torch_npu, and call
torch_npu otherwise. Kernels are compiled on first use, or by `prepare()`, against CATLASS_HOME and
ASCEND_HOME_PATH.
"""
'''


@dataclass(frozen=True)
class _Winner:
    answer: Answer
    vendor_us: float


def export(db: Database, soc: Soc, path: Path, *, l2: L2 = "cold", workload: str | None = None) -> Report:
    module = path.stem
    if path.suffix != ".py" or not module.isidentifier() or iskeyword(module) or module in _TAKEN_NAMES:
        raise FieldError("output", "must be a name that Python can import, such as tuned_matmul.py")
    resolver = Resolver.load(db, soc)
    targets = resolver.stored_targets(soc, l2=l2, problems=workload_problems(db, soc, workload))
    measured = _best_of_each(filter(None, map(resolver.stored_answer, targets)))
    with db.read() as connection:
        vendor_times = _vendor_times(measurements.of_soc(connection, soc, status=Status.OK, l2=l2))
    tune = f"`tilewright tune WORKLOAD --soc {soc.name} --l2 {l2} --runner npu`"
    winners, left_out = [], defaultdict(list)
    for answer in measured:
        problem = answer.target.problem
        vendor_us = vendor_times.get((problem, answer.toolchain))
        if answer.stale:
            left_out[f"measured with another toolchain: {tune} measures again"].append(problem)
        elif vendor_us is None:
            left_out[f"torch_npu was not timed beside the winner: {tune} times both"].append(problem)
        elif answer.time_us >= vendor_us:
            left_out["no winner was faster than torch_npu"].append(problem)
        else:
            winners.append(_Winner(answer, vendor_us))
    notes = [f"Left to torch_npu: {_listed(problems)} ({reason})." for reason, problems in left_out.items()]
    if not measured:
        notes.append(f"No CATLASS kernel has been measured, so every call goes to torch_npu: run {tune}.")
    write_atomically(
        path, "\n\n".join([_HEADER.format(soc=soc.name, l2=l2), *_code(), _tables(soc, winners)])
    )
    return Report((path,), len(winners), tuple(notes))


def _best_of_each(stored: Iterable[Answer]) -> list[Answer]:
    best: dict[Problem, Answer] = {}
    for answer in sorted(stored, key=lambda answer: answer.rank):
        target = answer.target
        if answer.source == "measured" and not target.kernel.device_refusal(target.problem, target.soc):
            best.setdefault(target.problem, answer)
    return sorted(best.values(), key=lambda answer: answer.target.problem.key)


def _vendor_times(rows: Iterable[Measurement]) -> dict[tuple[Problem, str], float]:
    """torch_npu's fastest time for each problem and toolchain, so a winner has beaten every timing of it."""
    times: dict[tuple[Problem, str], float] = {}
    for row in rows:
        is_vendor = row.kernel.bank_operator and row.tiling is None
        if time_us := row.time_us if is_vendor else _time_in(row.extra.get(VENDOR_TIME, "")):
            key = row.problem, row.toolchain
            times[key] = min(time_us, times.get(key, math.inf))
    return times


def _time_in(cell: str) -> float | None:
    """An imported file can hold anything in the column."""
    try:
        return float(cell) if 0 < float(cell) < math.inf else None
    except ValueError:
        return None


def _listed(problems: list[Problem]) -> str:
    names = ", ".join(map(problem_text, problems[:_NAMED_PROBLEMS]))
    return names + f" and {len(problems) - _NAMED_PROBLEMS} more" * (len(problems) > _NAMED_PROBLEMS)


def _code() -> Iterator[str]:
    """The runner's own files as one: their imports, and then what follows the imports in each."""
    imports, bodies = set(), []
    for part in _PARTS:
        text = files("tuner.runners.npu.on_device").joinpath(f"{part}.py").read_text(encoding="utf-8")
        found = [node for node in ast.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(node) for node in found if not getattr(node, "level", 0)}
        bodies.append("\n".join(text.split("\n")[found[-1].end_lineno :]).lstrip())
    # This order puts `from __future__` first.
    yield "\n".join(sorted(imports)) + '\n\n__all__ = ["matmul", "prepare", "quant_matmul"]\n'
    yield from bodies


def _call_key(p: Problem) -> tuple[object, ...]:
    """As `calls._problem` describes a call."""
    layouts = (p.trans_a, p.format_a), (p.trans_b, p.format_b)
    return p.m, p.n, p.k, p.batch, p.dtype, p.out_dtype, *layouts, p.bias, p.quant


def _tables(soc: Soc, winners: list[_Winner]) -> str:
    places: dict[str, int] = {}
    lines = [f"SOC = {soc.name!r}", f"ARCH = {soc.arch}", "# The times are measured.", "WINNERS = {"]
    for winner in winners:
        answer, target = winner.answer, winner.answer.target
        program = target.kernel.device_program(target.problem, soc, answer.tiling or {})
        lines += [
            f"    # {target.kernel.name}: {answer.time_us:.1f} us, torch_npu {winner.vendor_us:.1f} us",
            f"    {_call_key(target.problem)!r}:",
            f"        {(places.setdefault(program.source, len(places)), program.numbers)!r},",
        ]
    return "\n".join([*lines, "}", "SOURCES = [", *(f"r'''{source}'''," for source in places), "]\n"])

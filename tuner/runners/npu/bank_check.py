"""Checks each row of a bank as a user's process would meet it: the hit, the output and the time."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from db import Database, Status, answers
from search_spaces import L2, FieldError, Problem, Soc, Target
from search_spaces.kernels.cann.bank_key import MATMUL, bank_path, info_dict, packed
from search_spaces.registry import bank_kernels
from search_spaces.wording import problem_text
from tuner.formats.bank_files import read_bank
from tuner.runners.npu import bank_trials
from tuner.runners.npu.doctor import Host, Step
from tuner.runners.npu.session import VENDOR, Result

_NOISE = 1.02
"""A row fails only where it is slower than stock by more than two processes differ."""
_FLOAT_CALLS = (("fp16", "fp16", "none"), ("fp16", "fp32", "none"), ("fp32", "fp32", "none"))
_INT8_CALLS = (("int8", "int32", "none"), ("int8", "fp16", "per_channel"), ("int8", "int8", "per_channel"))


@dataclass(frozen=True)
class RowStep(Step):
    problem: dict[str, Any] | None = None
    status: str = ""
    time_us: float | None = None
    stock_us: float | None = None


def bank_steps(db: Database, folder: Path, l2: L2, host: Host) -> Iterator[Step]:
    """Every row is checked, whatever became of those before it."""
    files = {op: folder / bank_path(host.soc, op) for op in bank_kernels()}
    present = {op: file for op, file in files.items() if file.exists()}
    if not present:
        fix = f"Write one with `tilewright export cann-bank --soc {host.soc.name} -o DIR`."
        yield Step("bank", False, f"there is no {' or '.join(map(str, files.values()))}", fix)
        return
    for file in present.values():
        if not os.access(file, os.W_OK):
            fix = "Make it writable. CANN opens it for writing, and otherwise loads no bank at all."
            yield Step("bank", False, f"{file} is read-only", fix)
            return
    rows = [row for op, file in present.items() for row in _rows(db, host.soc, op, file, l2)]
    yield Step("bank", True, f"{folder} has {len(rows)} rows for this chip")
    with bank_trials.sessions_with(host.device, folder) as sessions:
        for row, targets in rows:
            if not targets:
                detail = f"{row} was not checked: no call that can be made here has its key"
                yield Step("row", False, detail, "Check it with your own workload, or delete it.")
            for target in targets:
                yield _verdict(row, target, sessions.trial(target), host.stock.trial(target, VENDOR))


def _rows(db: Database, soc: Soc, op: str, file: Path, l2: L2) -> Iterator[tuple[str, list[Target]]]:
    """For each row, every tuned problem that has its key, or else a problem made from the key."""
    kernel, tuned = bank_kernels()[op], defaultdict(set)
    with db.read() as connection:
        for answer in answers.of_soc(connection, soc, kernel=kernel.name):
            tuned[packed(info_dict(op, answer.target.problem))].add(answer.target.problem)
    for number, (line, row) in enumerate(read_bank(file), 1):
        problems = sorted(tuned[row.key], key=lambda p: p.key) or _problems_with_key(op, json.loads(line))
        targets = [Target(soc, kernel, problem, l2) for problem in problems]
        yield (
            f"row {number} of {file.name}",
            [target for target in targets if not bank_trials.refusal(target)],
        )


def _problems_with_key(op: str, row: dict[str, Any]) -> list[Problem]:
    """One, or none where no call that can be made has the key."""
    info = row["info_dict"]
    sizes = {axis: info[axis] - (not info[f"{axis}_align_flag"]) for axis in "mnk"}
    flags = {name: info[f"{name}_flag"] for name in ("trans_a", "trans_b", "bias")}
    types = _FLOAT_CALLS if op == MATMUL else _INT8_CALLS
    for (dtype, out_dtype, quant), format_a, format_b in product(types, ("nd", "nz"), ("nd", "nz")):
        fields = {"dtype": dtype, "out_dtype": out_dtype, "quant": quant, "batch": info["batch_a4"]}
        try:
            problem = Problem.parse(sizes | flags | fields | {"format_a": format_a, "format_b": format_b})
        except FieldError:
            return []
        if packed(info_dict(op, problem)) == packed(info):
            return [problem]
    return []


def _verdict(row: str, target: Target, result: Result, stock: Result) -> RowStep:
    time_us, stock_us = result.time_us, stock.time_us
    if time_us is None:
        ok, finding = False, f"{result.status}: {result.detail}"
    elif stock_us is None:
        ok, finding = True, f"hit, right, {time_us:.1f} us; without the bank, {stock.status}"
    else:
        ok = time_us <= _NOISE * stock_us
        finding = f"hit, right, {time_us:.1f} us against {stock_us:.1f} us without the bank"
    harmless = " It does no harm, and no good." * (result.status == Status.NOT_APPLIED)
    return RowStep(
        "row",
        ok,
        f"{problem_text(target.problem)}: {finding}",
        None if ok else f"Delete {row}.{harmless}",
        target.problem.to_fields(),
        result.status,
        time_us,
        stock_us,
    )

"""A folder for `TUNE_BANK_PATH`, from which an unchanged `torch.matmul` takes its tilings.

CANN checks almost nothing in a row and its own heuristic is hard to beat, so a row has to earn its place.
"""

import stat
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from db import Answer, Database, failed_tilings, workloads
from db.bank_rows import BankRow
from db.usage import Usage
from search_spaces import L2, InputError, Problem, Soc, Target
from search_spaces.kernels.cann import bank_key
from search_spaces.registry import bank_kernels
from search_spaces.wording import problem_text
from tuner.answers import Resolver
from tuner.answers.evidence import Key, key_of
from tuner.cost_model import CostModel
from tuner.exports.bank_choice import Choice, Member, choose
from tuner.exports.output import Report, write_atomically
from tuner.formats.bank_files import read_bank

_NAMED_PROBLEMS = 10
_LeftOut = defaultdict[str, list[Problem]]


def export(
    db: Database,
    soc: Soc,
    path: Path,
    *,
    include_predicted: bool = False,
    l2: L2 | None = None,
    workload: str | None = None,
) -> Report:
    """`path` is the folder. The report's paths are the bank files written in it, and there may be none.

    A bank knows no L2 policy. Without `l2`, each problem counts as measured cold, else as measured warm.
    """
    if not any(soc.arch in kernel.archs for kernel in bank_kernels().values()):
        raise InputError(f"banks are written only for Atlas A2 and A3, and {soc.name} is {soc.arch_title}")
    resolver = Resolver.load(db, soc)
    model = resolver.models.for_soc(soc) if include_predicted else None
    with db.read() as connection:
        used = workloads.usage_in(connection, soc, workload)
    left_out: _LeftOut = defaultdict(list)
    texts: dict[Path, str] = {}
    written: list[Choice] = []
    for op, kernel in bank_kernels().items():
        groups = _groups(db, resolver, resolver.stored_targets(soc, kernel, l2), used)
        if workload is not None:
            # A row also serves the problems outside the workload that share its key, so those keep their say.
            groups = {
                k: ms for k, ms in groups.items() if any(m.answer.target.problem.key in used for m in ms)
            }
        file = path / bank_key.bank_path(soc, op)
        lines, choices = _merged(read_bank(file) if groups and file.exists() else [], groups, model, left_out)
        if choices:
            texts[file] = "".join(f"{line}\n" for line in lines)
            written += choices
    path.mkdir(parents=True, exist_ok=True)  # CANN wants the folder to exist, even with no file in it.
    for file, text in texts.items():
        _write_writable(file.resolve(), text)
    notes = [_left_out_note(reason, problems) for reason, problems in left_out.items()]
    if not written and not left_out:
        notes.append(f"{soc.key} has no answers for CANN's operators: tune with --kernel cann.")
    return Report(tuple(texts), len(written), (*notes, *_warnings(written, l2)))


def _groups(
    db: Database, resolver: Resolver, targets: Sequence[Target], used: Mapping[str, Usage]
) -> dict[bytes, list[Member]]:
    """Group one kernel's stored problems by bank key."""
    if not targets:
        return {}
    soc, kernel, op = targets[0].soc, targets[0].kernel, targets[0].bank_operator

    def key(problem: Problem) -> bytes:
        return bank_key.packed(bank_key.info_dict(op, problem))

    best: dict[Problem, Answer] = {}
    for answer in sorted(resolver.each(targets), key=lambda a: (a.rank[0], a.target.l2 != "cold")):
        best.setdefault(answer.target.problem, answer)
    groups = defaultdict(list)
    failed: defaultdict[bytes, set[Key]] = defaultdict(set)
    with db.read() as connection:
        for failures in failed_tilings.read(connection, soc=soc.name, kernel=kernel.name):
            problem = Problem.from_key(failures.problem)
            failed[key(problem)] |= resolver.failed.of(Target(soc, kernel, problem)) - {None}
        for problem, answer in best.items():
            calls = used.get(problem.key, Usage()).calls
            groups[key(problem)].append(Member.load(connection, answer, calls, failed[key(problem)]))
    return groups


def _merged(
    present: Sequence[tuple[str, BankRow]],
    groups: dict[bytes, list[Member]],
    model: CostModel | None,
    left_out: _LeftOut,
) -> tuple[list[str], list[Choice]]:
    """The file's lines: the user's as they are, then ours. CANN keeps one row for a hash, by chance."""
    chosen: dict[bytes, Choice] = {}
    for key, members in groups.items():
        choice = choose(members, model)
        if isinstance(choice, str):
            left_out[choice] += [member.answer.target.problem for member in members]
        else:
            chosen[key] = choice
    owners = {hashed: row.key for _, row in present for hashed in enumerate(bank_key.key_ids(row.key))}
    theirs = {row.key: row for _, row in present}
    added: dict[bytes, Choice] = {}
    for key, choice in sorted(chosen.items(), key=lambda item: -(item[1].saving_us or 0)):
        hashes = list(enumerate(bank_key.key_ids(key)))
        if any(owners.get(hashed, key) != key for hashed in hashes):
            reason = "its key has the same hash as another row's"
        elif key in theirs and not _may_replace(theirs[key], choice, groups[key]):
            reason = "the file has a row for it that was not measured here; delete that line to get ours"
        else:
            owners |= dict.fromkeys(hashes, key)
            added[key] = choice
            continue
        left_out[reason] += [member.answer.target.problem for member in groups[key]]
    ours = (bank_key.bank_row(c.target.bank_operator, c.target.problem, c.tiling) for c in added.values())
    kept = [line for line, row in present if row.key not in added]
    return [*kept, *map(bank_key.row_line, ours)], list(added.values())


def _may_replace(row: BankRow, choice: Choice, members: Sequence[Member]) -> bool:
    """A row goes only if it is the same, or was tried here and lost to a proven one."""
    key = key_of(row.knowledge)
    tried = any(key in member.timed or key in member.failed for member in members)
    return row.knowledge == choice.tiling or (tried and choice.saving_us is not None)


def _write_writable(file: Path, text: str) -> None:
    """CANN opens the file for writing, and loads no bank at all, not even its own, where it cannot."""
    before = file.stat().st_mode if file.exists() else None
    write_atomically(file, text)
    file.chmod(stat.S_IMODE(before or file.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)


def _left_out_note(reason: str, problems: Sequence[Problem]) -> str:
    names = [problem_text(problem) for problem in problems[:_NAMED_PROBLEMS]]
    more = f", and {len(problems) - len(names)} more" if len(problems) > len(names) else ""
    return f"Left out {len(problems)}: {reason} ({', '.join(names)}{more})."


def _warnings(written: Sequence[Choice], l2: L2 | None) -> list[str]:
    counts = {
        "were not measured faster than CANN's own tiling, and may be slower or wrong": sum(
            choice.saving_us is None for choice in written
        ),
        "rest on timings with a warm L2, since there are none with a cold one": sum(
            l2 is None and choice.saving_us is not None and choice.target.l2 == "warm" for choice in written
        ),
        "use a split-K or resident template, which a batched matmul of the same shape may pick up": sum(
            choice.tiling.get("tilingEnable", 0) % 100 > 1 for choice in written
        ),
    }
    warnings = [f"Warning: {count} rows {what}." for what, count in counts.items() if count]
    check = ["Check the bank on the device with `tilewright doctor --bank DIR`, then set TUNE_BANK_PATH=DIR."]
    return warnings + check * bool(written)

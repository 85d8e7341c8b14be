"""A folder for `tilewright_client.enable()`: the winners, their sources and their libraries."""

import hashlib
import json
import platform
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from db import Database
from search_spaces import L2, FieldError, Problem, Soc
from search_spaces.problem import kind_of
from tilewright_client._libraries import MANIFEST, library_file, source_file
from tilewright_client._npu.build import (
    PARALLEL_BUILDS,
    CompileError,
    Compiler,
    SetupError,
    program_name,
    require_catlass,
)
from tuner.exports.output import Report, workload_problems, write_atomically
from tuner.exports.winners import Choice, choose, document, other_l2_notes, run_time_kernels

_SERVED_TYPES = (
    *({"dtype": dtype} for dtype in ("fp16", "bf16")),
    *({"dtype": "int8", "quant": "per_token", "out_dtype": dtype} for dtype in ("fp16", "bf16")),
)


def export(db: Database, soc: Soc, folder: Path, *, l2: L2 = "cold", workload: str | None = None) -> Report:
    """Write the bundle. Files are named by their contents, so a server can go on using the folder."""
    if folder.exists() and not (folder.is_dir() and ((folder / MANIFEST).exists() or _is_unused(folder))):
        raise FieldError("output", f"{folder} is neither a bundle nor an empty folder")
    problems = workload_problems(db, soc, workload)
    choice = choose(db, soc, l2, problems)
    _drop_what_no_operator_gives(choice)
    choice.keep_best()
    sources = choice.sources() | {program_name(source): source for source in _run_time_sources(soc)}
    for name, source in sources.items():
        write_atomically(source_file(folder, name), source)
    notes = choice.notes() + other_l2_notes(db, choice, problems)
    libraries = _write_libraries(folder, choice, sources, notes)
    content = document([choice]) | {"libraries": libraries}
    write_atomically(folder / MANIFEST, json.dumps(content, indent=1) + "\n")
    return Report((folder,), len(choice.winners), tuple(notes))


def _is_unused(folder: Path) -> bool:
    """Say whether it is empty, or holds only what an interrupted export left."""
    ours = {source_file(folder, "").parent, library_file(folder, "").parent}
    return set(folder.iterdir()) <= ours


def _drop_what_no_operator_gives(choice: Choice) -> None:
    for winner in list(choice.winners):
        if winner.problem.out_dtype == "fp32" and winner.problem.dtype != "fp32":
            choice.winners.remove(winner)
            reason = (
                "the operators that enable() replaces do not widen to fp32: use `tilewright export torch`"
            )
            choice.left_out.append((winner.answer, reason))


def _run_time_sources(soc: Soc) -> Iterator[str]:
    """Give the sources that run any later tiling of a linear layer, as a service may send one."""
    for kernel, types, trans_b in product(run_time_kernels(), _SERVED_TYPES, (False, True)):
        p = kind_of(Problem.from_shape("1x1x1", {**types, "trans_b": trans_b}))
        if not (kernel.refusal(p, soc) or kernel.device_refusal(p, soc)):
            yield kernel.device_program(p, soc, kernel.stock(p, soc) or {}).source


def _write_libraries(
    folder: Path, choice: Choice, sources: dict[str, str], notes: list[str]
) -> dict[str, dict[str, str]]:
    """Build what can be built here, add a note for the rest, and give each library's entry by its source."""
    try:
        compiler = Compiler(choice.soc.arch)
    except SetupError as error:
        notes.append(f"The bundle has no libraries, so the serving host has to compile them: {error}.")
        return {}
    measured_with = {program_name(w.program.source): w.versions.get("catlass", "") for w in choice.winners}

    def write(name: str) -> dict[str, str]:
        require_catlass(measured_with.get(name, ""), compiler.catlass)
        built = compiler.build(sources[name])
        digest = hashlib.sha256(built.read_bytes()).hexdigest()
        path = library_file(folder, digest)
        path.parent.mkdir(exist_ok=True)
        # Writing into a library that a server has mapped would crash it.
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        shutil.copyfile(built, draft).replace(path)
        return {"sha256": digest, "catlass": compiler.catlass, "machine": platform.machine()}

    libraries = {}
    with ThreadPoolExecutor(PARALLEL_BUILDS) as pool:
        for name, written in {name: pool.submit(write, name) for name in sorted(sources)}.items():
            try:
                libraries[name] = written.result()
            except (SetupError, CompileError) as error:
                cause = " ".join(str(error).split())[:400]
                notes.append(f"{source_file(folder, name)} has no library: {cause}")
    return libraries

"""One Python file that calls the measured winners from PyTorch, and torch_npu for everything else."""

import ast
import json
import sys
from collections.abc import Iterator
from importlib.resources import files
from keyword import iskeyword
from pathlib import Path

from db import Database
from search_spaces import L2, FieldError, Soc
from tuner.exports.output import Report, workload_problems, write_atomically
from tuner.exports.winners import Choice, choose, document, other_l2_notes

_PARTS = (
    "build",
    "operands",
    "launcher",
    "winners",
    "describing",
    "tuned_kernel",
    "tally",
    "router",
    "calls",
)
_PUBLIC = ["grouped_matmul", "matmul", "prepare", "quant_matmul", "stats"]
_TAKEN_NAMES = {"torch", "torch_npu", *sys.stdlib_module_names}
_HEADER = '''"""Matmuls tuned by Tilewright for {soc}, with a {l2} L2 cache.

`matmul`, `quant_matmul` and `grouped_matmul` launch a tuned kernel where one was measured faster than
torch_npu, and call torch_npu otherwise. Kernels are compiled on first use, or by `prepare()`, against
CATLASS_HOME and ASCEND_HOME_PATH.
"""
'''


def export(db: Database, soc: Soc, path: Path, *, l2: L2 = "cold", workload: str | None = None) -> Report:
    module = path.stem
    if path.suffix != ".py" or not module.isidentifier() or iskeyword(module) or module in _TAKEN_NAMES:
        raise FieldError("output", "must be a name that Python can import, such as tuned_matmul.py")
    problems = workload_problems(db, soc, workload)
    choice = choose(db, soc, l2, problems)
    choice.keep_best()
    write_atomically(path, "\n\n".join([_HEADER.format(soc=soc.name, l2=l2), *_code(), _tables(choice)]))
    return Report((path,), len(choice.winners), (*choice.notes(), *other_l2_notes(db, choice, problems)))


def _code() -> Iterator[str]:
    """Give the client's own files as one: their imports, and then what follows the imports in each."""
    imports, bodies = set(), []
    for part in _PARTS:
        text = files("tilewright_client._npu").joinpath(f"{part}.py").read_text(encoding="utf-8")
        found = [node for node in ast.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(node) for node in found if not getattr(node, "level", 0)}
        bodies.append("\n".join(text.split("\n")[found[-1].end_lineno :]).lstrip())
    # This order puts `from __future__` first.
    yield "\n".join(sorted(imports)) + f"\n\n__all__ = {json.dumps(_PUBLIC)}\n"
    yield from bodies


def _tables(choice: Choice) -> str:
    # A toolchain is a user's text. JSON holds quotes only inside strings, where this escape is the same text.
    winners = json.dumps(document([choice]), indent=1).replace("'", r"\u0027")
    lines = [
        f"SOC = {choice.soc.name!r}",
        f"ARCH = {choice.soc.arch}",
        "# The times are measured.",
        f"WINNERS = r'''{winners}'''",
        "SOURCES = {",
        *(f"{name!r}: r'''{source}'''," for name, source in choice.sources().items()),
    ]
    return "\n".join([*lines, "}\n"])

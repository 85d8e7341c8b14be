"""Compiles exported C++ headers and asks them for tilings."""

import shutil
import subprocess
from dataclasses import dataclass

import pytest

from tuner.exports.cpp.render import ENUMS, TRAITS

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow")
_SIZES = ("m", "n", "k", "batch", "groups")
_SOURCES = ("refused", "measured", "model", "range", "fallback")
_PROGRAM = """
#include "%(header)s"
#include <stdio.h>
using namespace tilewright;
static long long next() { long long value = 0; return scanf("%%lld", &value) == 1 ? value : 0; }
static void put(unsigned long long value) { printf("%%llu ", value); }
int main() {
    for (long long left = next(); left > 0; --left, puts("")) {
        Problem p(1, 1, 1);
        %(reads)s
        const auto r = %(namespace)s::lookup(p, static_cast<Dtype>(next()));
        put(static_cast<int>(r.source)), put(r.block_dim), put(r.tiling_key), put(r.workspace_bytes);
        %(prints)s
        if (r) { %(more)s }
    }
}
"""


@dataclass(frozen=True)
class Reply:
    source: str
    block_dim: int
    tiling_key: int
    workspace_bytes: int
    tiling: dict
    more: list


def compile_cpp(*args, cwd=None):
    done = subprocess.run(["g++", *STRICT, *map(str, args)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]


def run(program, lines):
    done = subprocess.run([program], input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [[int(word) for word in line.split()] for line in done.stdout.splitlines()]


class Header:
    """`more` is C++ that may `put` further numbers for a problem `p` and its result `r`."""

    def __init__(self, path, kernel, more=""):
        self.kernel, self.program = kernel, path.with_suffix(".out")
        kinds = dict.fromkeys(_SIZES, "int64_t") | TRAITS
        source = path.with_suffix(".cpp")
        source.write_text(
            _PROGRAM
            % {
                "header": path.name,
                "namespace": kernel.name.replace(".", "_"),
                "reads": " ".join(f"p.{name} = static_cast<{kind}>(next());" for name, kind in kinds.items()),
                "prints": " ".join(f"put(r.tiling.{name});" for name in kernel.knob_names),
                "more": more,
            }
        )
        # A trap on undefined behaviour needs no sanitiser library.
        checks = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")
        compile_cpp("-std=c++11", "-fno-exceptions", *checks, source, "-o", self.program)

    def ask(self, problems, **changed):
        """`changed` overrides fields with raw numbers, which may be ones that no Problem holds."""
        lines = [" ".join(map(str, (_codes(p) | changed).values())) for p in problems]
        names = self.kernel.knob_names
        return [
            Reply(
                _SOURCES[source],
                blocks,
                key,
                workspace,
                dict(zip(names, rest, strict=False)),
                rest[len(names) :],
            )
            for source, blocks, key, workspace, *rest in run(self.program, [str(len(lines)), *lines])
        ]


def _codes(p):
    codes = {name: getattr(p, name) for name in _SIZES}
    for name, kind in TRAITS.items():
        codes[name] = int(getattr(p, name)) if kind == "bool" else ENUMS[kind].index(getattr(p, name))
    return codes | {"weight_dtype": ENUMS["Dtype"].index(p.weight_dtype)}

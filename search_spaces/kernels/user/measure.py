"""A kernel file's `[measure]`: how to build and time a tiling. It never enters the database."""

import glob
import hashlib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import FieldError
from search_spaces.kernels.user import checks
from search_spaces.problem import FIELDS
from search_spaces.values import shown

_KEYS = ("sources", "build", "run", "time", "function", "timeout", "build_timeout")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}")
_SETTINGS = (*FIELDS, "active_groups", "soc", "cube_cores", "l2", "device", "python")
_TIME = r"(?<![\w.])time_us[ \t]*=[ \t]*(\S+?)[,;]?(?!\S)"
_RUN_TIMEOUT_S, _FUNCTION_TIMEOUT_S, _BUILD_TIMEOUT_S = 60, 600, 900
_LONGEST_TIMEOUT_S = 86_400

Command = tuple[str, ...]


@dataclass(frozen=True)
class Measure:
    """Has either `run` or `function`."""

    folder: Path
    sources: tuple[str, ...]
    build: Command
    run: Command
    time: re.Pattern[str]
    """Finds each sample in what `run` printed."""
    function: tuple[str, str] | None
    """A Python file, and the name of a function in it."""
    timeout_s: float
    build_timeout_s: float

    @classmethod
    def parse(cls, given: object, folder: Path, knobs: Collection[str]) -> "Measure":
        keys = checks.table("measure", given, _KEYS)
        sources = checks.texts("measure.sources", keys.get("sources", []), 'a list, such as ["*.cpp"]')
        function = _function(keys, folder) if "function" in keys else None
        names = (*knobs, *_SETTINGS, *(["out"] if "build" in keys else []))
        return cls(
            folder,
            sources,
            _command("measure.build", keys["build"], names) if "build" in keys else (),
            () if function else _command("measure.run", keys.get("run"), names),
            _pattern(keys.get("time", _TIME)),
            function,
            _seconds("timeout", keys, _FUNCTION_TIMEOUT_S if function else _RUN_TIMEOUT_S),
            _seconds("build_timeout", keys, _BUILD_TIMEOUT_S),
        )

    def digest(self) -> str:
        """Name the commands and today's contents of the sources, alike on every host and in any folder."""
        patterns = [*self.sources, *([glob.escape(self.function[0])] if self.function else [])]
        found = {name: (self.folder / name).read_bytes() for each in patterns for name in self._files(each)}
        contents = {name: hashlib.sha256(content).hexdigest() for name, content in found.items()}
        stated = json.dumps(
            [self.build, self.run, self.time.pattern, self.function, contents], sort_keys=True
        )
        return f"sha-{hashlib.sha256(stated.encode()).hexdigest()[:12]}"

    def _files(self, pattern: str) -> list[str]:
        """Give the files that a pattern matches, and those in the folders that it matches."""
        patterns = (pattern, f"{pattern}/**") if pattern else ()
        # Path.glob takes no absolute pattern, and does not leave out hidden files.
        names = [n for each in patterns for n in glob.glob(each, root_dir=self.folder, recursive=True)]  # noqa: PTH207
        files = [name for name in names if (self.folder / name).is_file() and "__pycache__" not in name]
        if not files and not glob.has_magic(pattern):
            raise FieldError("measure.sources", f"expected a file {shown(pattern)} in {self.folder}")
        return files


def placeholders(command: Command) -> set[str]:
    return {name for word in command for name in _PLACEHOLDER.findall(word) if name}


def filled(command: Command, values: Mapping[str, object]) -> Command:
    """Put values in place of `{name}`, true and false as 1 and 0. A doubled brace stands for one."""

    def text(match: re.Match[str]) -> str:
        value = values[match[1]] if match[1] else match[0][0]
        return str(int(value) if isinstance(value, bool) else value)

    return tuple(_PLACEHOLDER.sub(text, word) for word in command)


def _command(key: str, value: object, names: Collection[str]) -> Command:
    what = 'a list of a program and its arguments, such as ["./bench", "{m}"]'
    command = checks.texts(key, value, what)
    if not command or not command[0]:
        raise checks.expected(key, what, value)
    if unknown := placeholders(command).difference(names):
        known = f"one of {', '.join(names)}; double a brace that is meant as it stands"
        raise FieldError(key, f"{{{min(unknown)}}} is unknown: expected {known}")
    return command


def _function(keys: Mapping[str, object], folder: Path) -> tuple[str, str]:
    key, what = "measure.function", 'a file and a function in it, such as "bench.py:prepare"'
    if clashing := keys.keys() & {"build", "run", "time"}:
        raise FieldError(key, f"expected no `{min(clashing)}` beside it, since it takes that one's place")
    path, _, name = checks.text(key, keys["function"], what).rpartition(":")
    if not path or not name.isidentifier():
        raise checks.expected(key, what, keys["function"])
    if not (folder / path).is_file():
        raise FieldError(key, f"expected a file {shown(path)} in {folder}")
    return path, name


def _pattern(value: object) -> re.Pattern[str]:
    key, what = "measure.time", "a regular expression with one group, around a time in microseconds"
    try:
        pattern = re.compile(checks.text(key, value, what), re.MULTILINE)
    except (re.error, OverflowError) as error:
        raise FieldError(key, f"expected {what} ({error})") from None
    if pattern.groups != 1:
        raise checks.expected(key, what, value)
    return pattern


def _seconds(name: str, keys: Mapping[str, object], default: float) -> float:
    value = keys.get(name, default)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= _LONGEST_TIMEOUT_S:
        raise checks.expected(f"measure.{name}", "a number of seconds, above zero and up to a day", value)
    return value

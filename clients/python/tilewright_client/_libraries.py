"""Finds a winner's library in a local bundle or by a local build. Nothing here reads from the network."""

from __future__ import annotations

import hashlib
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tilewright_client._npu.build import (
    PARALLEL_BUILDS,
    CompileError,
    Compiler,
    SetupError,
    StaleError,
    program_name,
    require_catlass,
)
from tilewright_client._npu.winners import Winner, Winners

MANIFEST = "winners.json"
_ENTRY_KEYS = ("sha256", "catlass", "machine")


def source_file(bundle: Path, program: str) -> Path:
    return bundle / "sources" / f"{program}.cpp"


def library_file(bundle: Path, digest: str) -> Path:
    return bundle / "libraries" / f"{digest[:32]}.so"


def read_bundle(bundle: Path) -> Winners:
    try:
        return Winners((bundle / MANIFEST).read_bytes())
    except OSError as error:
        cause = f"{MANIFEST}: {error.strerror}"
        raise ValueError(f"{bundle} is not a folder from `tilewright export bundle` ({cause})") from None
    except ValueError as error:
        raise ValueError(f"{bundle / MANIFEST}: {error}") from None


class Libraries:
    """`prepare` does all the reading and compiling, so that `path_of`, which a call uses, does none."""

    def __init__(self, bundle: Path | None) -> None:
        self._bundle = bundle
        self._found: dict[tuple[str, str], str | SetupError] = {}
        self._compilers: dict[int, Compiler] = {}
        self._uncompilable: dict[str, str] = {}

    def path_of(self, winner: Winner) -> str:
        found = self._found[_library_key(winner)]
        if isinstance(found, SetupError):
            raise type(found)(*found.args)
        return found

    def prepare(self, winners: Winners) -> bool:
        """Find or build each library that is still missing, and say whether there are any new ones."""
        missing = {
            _library_key(winner): chip.arch
            for chip in winners.chips.values()
            for each in chip.measured.values()
            for winner in each
            if winner.program and not isinstance(self._found.get(_library_key(winner)), str)
        }
        if not missing:
            return False
        bundled = self._bundled()
        with ThreadPoolExecutor(PARALLEL_BUILDS) as pool:
            outcomes = list(pool.map(lambda key: self._outcome(key, missing[key], bundled), missing))
        self._found.update(zip(missing, outcomes))
        return any(isinstance(outcome, str) for outcome in outcomes)

    def _bundled(self) -> dict[str, dict[str, str]]:
        """Read the bundle's list of libraries anew, since it may have been exported again."""
        try:
            entries = read_bundle(self._bundle).content["libraries"] if self._bundle else {}
            return {name: {key: str(entry[key]) for key in _ENTRY_KEYS} for name, entry in entries.items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            return {}

    def _outcome(self, key: tuple[str, str], arch: int, bundled: dict[str, Any]) -> str | SetupError:
        program, catlass = key
        try:
            return str(self._from_bundle(bundled.get(program), catlass))
        except (SetupError, OSError) as bundle_fault:
            try:
                return str(self._from_build(program, catlass, arch))
            except (SetupError, OSError) as build_fault:
                is_stale = isinstance(bundle_fault, StaleError) or isinstance(build_fault, StaleError)
                return (StaleError if is_stale else SetupError)(f"{bundle_fault}, and {build_fault}")

    def _from_bundle(self, entry: dict[str, str] | None, catlass: str) -> Path:
        if self._bundle is None or entry is None:
            raise SetupError("no bundle has its library")
        require_catlass(catlass, entry["catlass"])
        if entry["machine"] != platform.machine():
            raise SetupError(f"the bundle's library was built for {entry['machine']}")
        path = library_file(self._bundle, entry["sha256"])
        # Loading a library that was cut short in a copy would end the process.
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != entry["sha256"]:
            raise SetupError(f"{path} is missing or damaged")
        return path

    def _from_build(self, program: str, catlass: str, arch: int) -> Path:
        """Take what a worker on this host has built, or compile the bundle's source."""
        compiler = self._compilers.get(arch) or self._compilers.setdefault(arch, Compiler(arch))
        require_catlass(catlass, compiler.catlass)
        if compiler.library_path(program).is_file():
            return compiler.library_path(program)
        file = self._bundle and source_file(self._bundle, program)
        source = file.read_text(encoding="utf-8", errors="replace") if file and file.is_file() else ""
        if program_name(source) != program:
            raise SetupError("its source is not on this host: run `tilewright export bundle` again")
        if program not in self._uncompilable:
            try:
                return compiler.build(source)
            except (CompileError, SetupError) as error:
                self._uncompilable[program] = str(error)
        raise SetupError(f"its source does not compile: {self._uncompilable[program]}")


def _library_key(winner: Winner) -> tuple[str, str]:
    return winner.program, winner.toolchain.get("catlass", "")

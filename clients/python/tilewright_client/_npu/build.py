"""Compiles a generated source against the user's CATLASS and CANN, once."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

COMPILE_TIMEOUT_S = 900.0
PARALLEL_BUILDS = 4
"""For a serving host. Each compile takes about a gigabyte, and every worker process may be compiling."""
_COMPILER_FOLDERS = ("compiler/bin", "tools/bisheng_compiler/bin", "bin")
_LIBRARIES = ("ascendc_runtime", "runtime", "profapi", "mmpa", "ascend_dump", "c_sec", "error_manager")
_FIRST_HEADERS: dict[tuple[int, ...], str] = {
    (1, 5, 0): "catlass/gemm/kernel/quant_optimized_matmul_tla.hpp",
    (1, 6, 0): "catlass/gemm/kernel/batched_matmul_tla.hpp",
}
"""A header that each of these CATLASS releases was the first to have."""
_A2_OPTIONS = ("-cce-aicore-record-overflow=true", "-cce-aicore-dcci-insert-for-scalar=false")


class SetupError(RuntimeError):
    """Something that the host lacks. The message says how to supply it."""


class StaleError(SetupError):
    """The host has another version of something than a kernel was measured with."""


class CompileError(RuntimeError):
    """The compiler refused the source. The message is its output."""


def cann_home() -> Path:
    home = os.environ.get("ASCEND_HOME_PATH", "")
    if not home or not Path(home).is_dir():
        raise SetupError("ASCEND_HOME_PATH is not a folder: install CANN's toolkit and source its set_env.sh")
    return Path(home).resolve()


def catlass_headers() -> Path:
    home = os.environ.get("CATLASS_HOME", "")
    if not home or not Path(home, "include/catlass/catlass.hpp").is_file():
        raise SetupError(
            "CATLASS_HOME does not hold include/catlass/catlass.hpp: set it to a checkout of CATLASS"
        )
    return Path(home, "include").resolve()


def catlass_release(headers: Path) -> tuple[int, ...]:
    """Give the release that a checkout is at least, or () for one before any that is known.

    The headers state no version, and at a release's tag the change log still ends with the one before.
    """
    log = headers.parent / "CHANGELOG.md"
    text = log.read_text(encoding="utf-8", errors="replace") if log.is_file() else ""
    logged = [tuple(map(int, found)) for found in re.findall(r"# CATLASS (\d+)\.(\d+)\.(\d+)", text)]
    shown = [release for release, header in _FIRST_HEADERS.items() if (headers / header).is_file()]
    return max(logged + shown, default=())


def catlass_version(headers: Path) -> str:
    """Give the release and a digest that also follows local edits, such as `1.6.0+0123456789ab`."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, headers.rglob("*"))):
        digest.update(path.relative_to(headers).as_posix().encode() + b"\0" + path.read_bytes())
    release = ".".join(map(str, catlass_release(headers)))
    return f"{release}+{digest.hexdigest()[:12]}".removeprefix("+")


def require_catlass(measured: str, present: str) -> None:
    """Refuse a CATLASS that is not the one that a measurement recorded: a release, a digest, or both."""
    if measured and not set(measured.split("+")) <= set(present.split("+")):
        raise StaleError(f"it was measured with CATLASS {measured}, and the one here is {present}")


def program_name(source: str) -> str:
    """Name a source by its contents, so that a library can be asked for without sending any code."""
    return hashlib.sha256(source.encode()).hexdigest()[:32]


def kill_group(process: subprocess.Popen[bytes]) -> None:
    # macOS refuses to signal a group whose members have all exited.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class Compiler:
    """Builds libraries into this host's cache. Threads may share one, and processes may share the cache."""

    def __init__(self, arch: int, timeout_s: float = COMPILE_TIMEOUT_S) -> None:
        cann, headers = cann_home(), catlass_headers()
        folders = [*(str(cann / folder) for folder in _COMPILER_FOLDERS), *os.get_exec_path()]
        program = shutil.which("ccec", path=os.pathsep.join(folders))
        if program is None:
            raise SetupError(
                f"there is no ccec under {cann} or on PATH: install CANN's toolkit, 8.5 or later"
            )
        self.command = [
            *(program, "-x", "asc", "-std=c++17", "-O2", "-shared", "-fPIC"),
            *(f"--npu-arch=dav-{arch}", f"-DCATLASS_ARCH={arch}", f"-I{headers}", f"-I{cann}/include"),
            *(word for option in _A2_OPTIONS if arch == 2201 for word in ("-mllvm", option)),
            *("kernel.cpp", "-o", "kernel.so", f"-L{cann}/lib64"),
            *(f"-l{name}" for name in (*_LIBRARIES, "ascendcl", "dl")),
        ]
        version = subprocess.run([program, "--version"], capture_output=True, timeout=timeout_s).stdout
        self.catlass = catlass_version(headers)
        self._versions = [version.decode(errors="replace"), self.catlass]
        self.cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewright", "kernels")
        self._timeout_s = timeout_s
        self._running: set[subprocess.Popen[bytes]] = set()

    def library_path(self, program: str) -> Path:
        """Give the place in the cache that this program's library has, or would have."""
        key = hashlib.sha256(json.dumps([program, self.command, self._versions]).encode()).hexdigest()
        return self.cache.absolute() / f"{key[:32]}.so"

    def build(self, source: str) -> Path:
        """Compile the source unless the cache has it, and give its library."""
        library = self.library_path(program_name(source))
        if not library.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.cache) as folder:
                Path(folder, "kernel.cpp").write_text(source, encoding="utf-8")
                self._compile(folder)
                Path(folder, "kernel.so").replace(library)
        return library

    def interrupt(self) -> None:
        """End the compiles under way."""
        for process in list(self._running):
            kill_group(process)

    def _compile(self, folder: str) -> None:
        with subprocess.Popen(
            self.command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        ) as process:
            self._running.add(process)
            try:
                output = process.communicate(timeout=self._timeout_s)[0]
            except subprocess.TimeoutExpired:
                raise SetupError(f"the compiler was stopped after {self._timeout_s:.0f} s") from None
            finally:
                self._running.discard(process)
                kill_group(process)
        if process.returncode != 0:
            raise _failure(output.decode(errors="replace"), process.returncode)


def _failure(output: str, status: int) -> RuntimeError:
    """Blame the source only for an error at a line of code.

    A missing header is a `fatal error`. A full disk, a missing library or a killed compiler has no line.
    """
    errors = [line for line in output.splitlines() if "error:" in line]
    if errors and re.search(r":\d+:\d+: error:", errors[0]):
        return CompileError(output)
    reason = " ".join(output.split())[-400:] or "it printed nothing"
    return SetupError(f"the compiler failed on this host, with status {status}: {reason}")

"""Reads a kernel file."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import FieldError, InputError
from search_spaces.kernels.user import checks
from search_spaces.kernels.user.alike import MappedKernel, NarrowedKernel
from search_spaces.kernels.user.definition import KEYS, Definition
from search_spaces.kernels.user.measure import Measure
from search_spaces.kernels.user.plain import UserKernel


@dataclass(frozen=True)
class KernelFile:
    path: Path
    kernel: UserKernel
    measure: Measure | None


def is_kernel_file(value: str | Path) -> bool:
    """Tell a file from a kernel's or a family's name."""
    return isinstance(value, Path) or value.lower().endswith(".toml") or "/" in value


def read_kernel_file(path: str | Path) -> KernelFile:
    """Read and check a file, and run none of its commands. An error names the file and the key."""
    whole = Path(path).absolute()
    try:
        document = checks.table("", tomllib.loads(whole.read_text("utf-8-sig")), (*KEYS, "measure"))
        definition = Definition.parse({key: value for key, value in document.items() if key in KEYS})
        if "measure" not in document:
            return KernelFile(whole, kernel_of(definition), None)
        measure = Measure.parse(document["measure"], whole.parent, definition.knob_names)
        return KernelFile(whole, kernel_of(definition, measure.digest()), measure)
    except (FieldError, tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None


def kernel_of(definition: Definition, sources: str = "") -> UserKernel:
    if definition.like is None:
        return UserKernel(definition, sources)
    return (MappedKernel if definition.mapping else NarrowedKernel)(definition, sources)

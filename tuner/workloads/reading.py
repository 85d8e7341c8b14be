"""Reads workloads of any kind into one."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from search_spaces import InputError, Problem
from search_spaces.problem import is_shape
from search_spaces.values import shown
from tuner.formats.sheets import open_sheet, printable
from tuner.workloads.builder import WorkloadBuilder
from tuner.workloads.models.config import is_json
from tuner.workloads.models.reading import read_model
from tuner.workloads.problem_list import is_list_header, read_list
from tuner.workloads.profiles.database import database_tasks, is_database
from tuner.workloads.profiles.reading import profiles_in, read_profile
from tuner.workloads.profiles.tasks import csv_tasks, is_profile_header
from tuner.workloads.workload import Workload, WorkloadOptions

MAX_UPLOAD_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20
_PROFILE_OPTIONS = {"active_groups"}


def read_workload(sources: Sequence[str], options: WorkloadOptions) -> Workload:
    """Read shapes (`MxNxK`) and paths into one workload. Text from the network goes to `read_upload`."""
    builder = WorkloadBuilder()
    used: set[str] = set()
    for source in sources:
        if is_shape(source):
            builder.add(Problem.from_shape(source, options.fields))
            used.update(options.fields)
        else:
            for path in _files(source):
                used |= _read_file(path, str(path), options, builder)
    builder.note(*_unused_options(options, used))
    return builder.workload()


def read_upload(name: str, content: IO[bytes], options: WorkloadOptions) -> Workload:
    """Read a file of any kind that `read_workload` takes. `name` is for messages, and is never a path."""
    name = printable(name) or "the upload"
    builder = WorkloadBuilder()
    with TemporaryDirectory(prefix="tilewright-") as folder:
        path = Path(folder, "upload")
        with path.open("wb") as copy:
            while chunk := content.read(_CHUNK_BYTES):
                if copy.tell() + len(chunk) > MAX_UPLOAD_BYTES:
                    raise InputError(
                        f"{name} is over the limit of {MAX_UPLOAD_BYTES >> 20} MiB for an upload"
                    )
                copy.write(chunk)
        used = _read_file(path, name, options, builder)
    builder.note(*_unused_options(options, used))
    return builder.workload()


def _files(source: str) -> list[Path]:
    path = Path(source)
    # Unlike Path.exists, this is false for the empty name and for one that is too long.
    if not os.path.exists(source):  # noqa: PTH110
        raise InputError(f"{shown(source)} is neither a file nor a shape such as 1024x576x6144 (MxNxK)")
    if not path.is_dir():
        return [path]
    found = profiles_in(path) or list(path.glob("config.json"))
    if not found:
        raise InputError(
            f"{source} holds no kernel_details.csv, op_summary*.csv, profiler database or config.json"
        )
    return found


def _read_file(path: Path, name: str, options: WorkloadOptions, builder: WorkloadBuilder) -> set[str]:
    """Read a file as the kind that its content shows, and give the names of the options that apply to it."""
    if is_database(path):
        read_profile(name, database_tasks(path, name), options, builder)
        return _PROFILE_OPTIONS
    if is_json(path, name):
        return read_model(path, name, options, builder)
    expected = "m, n and k, or with a profile's Type and Duration(us)"
    sheet = open_sheet(path, lambda keys: is_list_header(keys) or is_profile_header(keys), expected, name)
    if not is_profile_header(sheet.positions.keys()):
        read_list(sheet, options, builder)
        return set(options.fields)
    read_profile(name, csv_tasks(sheet), options, builder)
    builder.note(*sheet.notes())
    return _PROFILE_OPTIONS


def _unused_options(options: WorkloadOptions, used: set[str]) -> list[str]:
    usual = WorkloadOptions()
    changed = [name for name in ("tp", "ep", "tokens") if getattr(options, name) != getattr(usual, name)]
    return [
        f"--{name.replace('_', '-')} does not apply to this workload, and was ignored"
        for name in (*options.fields, *changed)
        if name not in used
    ]

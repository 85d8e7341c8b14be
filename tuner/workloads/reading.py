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
from tuner.workloads.model import read_model
from tuner.workloads.model_config import is_json
from tuner.workloads.problem_list import is_list_header, read_list
from tuner.workloads.profile import is_profile_header, profiles_in, read_profile
from tuner.workloads.workload import Workload, WorkloadOptions

MAX_UPLOAD_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20


def read_workload(sources: Sequence[str], options: WorkloadOptions) -> Workload:
    """Each source is `MxNxK` or a path. Text from the network goes to `read_upload` instead."""
    builder = WorkloadBuilder()
    for source in sources:
        if is_shape(source):
            builder.add(Problem.from_shape(source, options.fields))
        else:
            for path in _files(source):
                _read_file(path, str(path), options, builder)
    return builder.workload()


def read_upload(name: str, content: IO[bytes], options: WorkloadOptions) -> Workload:
    """A file of any kind that `read_workload` takes. `name` appears in messages and is never a path."""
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
        _read_file(path, name, options, builder)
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
        raise InputError(f"{source} holds no kernel_details.csv, op_summary*.csv or config.json")
    return found


def _read_file(path: Path, name: str, options: WorkloadOptions, builder: WorkloadBuilder) -> None:
    """The content says what kind of file it is, whatever it is called."""
    if is_json(path, name):
        read_model(path, name, options, builder)
        return
    expected = "m, n and k, or with a profile's Type and Duration(us)"
    sheet = open_sheet(path, lambda keys: is_list_header(keys) or is_profile_header(keys), expected, name)
    read = read_profile if is_profile_header(sheet.positions.keys()) else read_list
    read(sheet, options, builder)

"""Reads the forms that upload a workload."""

from starlette.datastructures import FormData, UploadFile

from db.workloads import is_printable
from search_spaces import FieldError
from search_spaces.values import parse_counts, parse_int
from tuner.workloads import WorkloadOptions

_LONGEST_NAME = 100


def text(form: FormData, name: str) -> str:
    return str(form.get(name, "")).strip()


def optional_file(form: FormData, name: str) -> UploadFile | None:
    file = form.get(name)
    return file if isinstance(file, UploadFile) and file.filename else None


def workload_file(form: FormData) -> UploadFile:
    if (file := optional_file(form, "file")) is None:
        raise FieldError("file", "choose a profile, a list of problems or a config.json")
    return file


def file_name(file: UploadFile) -> str:
    return "".join(filter(is_printable, file.filename or ""))[:_LONGEST_NAME]


def workload_options(form: FormData) -> WorkloadOptions:
    return WorkloadOptions(
        fields={name: given for name in ("dtype", "quant", "active_groups") if (given := text(form, name))},
        tp=parse_int("tp", text(form, "tp") or WorkloadOptions.tp),
        ep=parse_int("ep", text(form, "ep") or WorkloadOptions.ep),
        tokens=parse_counts("tokens", text(form, "tokens")) or WorkloadOptions.tokens,
    )

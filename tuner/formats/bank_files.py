"""Reading a CANN bank file: JSON Lines, one row each."""

import json
import re
import struct
from pathlib import Path
from typing import Any

from db.bank_rows import BankRow
from search_spaces import InputError, Soc, get_soc
from search_spaces.kernels.cann.bank_key import KEY_FIELDS, packed
from search_spaces.registry import bank_kernels
from search_spaces.values import shown
from tuner.formats.sheets import text_lines

_MAX_KNOWLEDGE_CHARACTERS = 1500
_NAME = re.compile(r"(Ascend.+)_([0-9]{1,3})_AiCore_\w+_runtime_kb")
_VALUE_TYPES = {"?": (bool,), "f": (int, float)}


def named_soc(path: Path) -> Soc | None:
    """The chip and core count in the name that CANN gives a bank. The rows state neither."""
    match = _NAME.match(path.name)
    try:
        return None if match is None else get_soc(match[1], int(match[2]))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_bank(path: Path) -> list[tuple[str, BankRow]]:
    """Each line as it is written, and its row. The `id` is ignored, as CANN ignores it."""
    rows = []
    for number, line in enumerate(text_lines(path, str(path)), 1):
        try:
            if line.strip():
                rows.append((line.strip(), _row(json.loads(line))))
        except json.JSONDecodeError as error:
            place = f"{path}, line {number}, column {error.colno}"
            raise InputError(f"{place}: a bank has one JSON object on each line ({error.msg})") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return rows


def _row(row: Any) -> BankRow:
    for member, kind in (("op", str), ("info_dict", dict), ("knowledge", dict)):
        if not isinstance(row, dict) or not isinstance(row.get(member), kind):
            raise InputError(f"this is no bank row: it lacks {member}")
    if row["op"] not in bank_kernels():
        raise InputError(f"op is {shown(row['op'])}; only {' and '.join(bank_kernels())} are tuned here")
    info, knowledge = row["info_dict"], row["knowledge"]
    for name, code in KEY_FIELDS.items():
        if type(info.get(name)) not in _VALUE_TYPES.get(code, (int,)):
            raise InputError(f"info_dict lacks {name}, or has the wrong type for it")
    for name, value in knowledge.items():
        if type(value) is not int or not 0 <= value < 2**32:
            raise InputError(f"knowledge has {shown(value)} for {shown(name)}, not a whole number of 32 bits")
    if len(json.dumps(knowledge)) > _MAX_KNOWLEDGE_CHARACTERS:
        raise InputError("knowledge has more fields than any bank row")
    try:
        return BankRow(row["op"], packed(info), knowledge)
    except (struct.error, OverflowError):
        raise InputError("info_dict has a number out of range") from None

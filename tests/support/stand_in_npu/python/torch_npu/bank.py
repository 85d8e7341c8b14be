"""CANN's side of a bank: read once, looked up by key, and logged at debug level.

STAND_IN_FAULTS makes a row's `usedCoreNum` choose how it goes wrong.
"""

import functools
import json
import os
from pathlib import Path

from . import npu

WRONG, DEVICE_ERROR, SLOW = 1, 6, 7


def stock_us():
    return float(os.environ.get("STAND_IN_STOCK_US", "20"))


@functools.cache
def _rows(op):
    soc = npu.get_device_name()
    folder = Path(os.environ.get("TUNE_BANK_PATH", "."), soc, "unified_bank")
    file = folder / f"{soc}_20_AiCore_{op}_runtime_kb.json"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def _log(line):
    if os.environ.get("ASCEND_GLOBAL_LOG_LEVEL") == "0" and os.environ.get("ASCEND_LOG_PRINT_TO_STDOUT"):
        print(line)
        npu.STREAM.clock_us += 500


def _row_for(op, a, b):
    (m, k), n = a.shape[-2:], b.shape[-1]
    if m < 16:
        # As where the closed routing prefers MatMulV2, which has a bank of its own.
        return None
    _log("start get tiling from repo.")
    key = {"m": -(-m // 16) * 16, "k": k, "n": -(-n // 16) * 16, "trans_b_flag": not b.is_contiguous()}
    for row in _rows(op):
        if key.items() <= row["info_dict"].items():
            _log("Found in custom repo")
            return row["knowledge"]
    return None


def run(op, a, b):
    """Take the operator's time, and give the error that it adds to its output."""
    row = _row_for(op, a, b)
    fault = row and os.environ.get("STAND_IN_FAULTS") and row.get("usedCoreNum")
    if fault == DEVICE_ERROR:
        npu.STREAM.error = 507015
    npu.run_task(1000 if fault == SLOW else 12 if row else stock_us())
    return int(fault == WRONG)

"""The tasks in the profiler's SQLite output, such as `ascend_pytorch_profiler_0.db`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from search_spaces import InputError
from tuner.formats.sheets import MAX_LINE_CHARACTERS, column_key
from tuner.workloads.profiles.tasks import Task

_MAGIC = b"SQLite format 3\0"
_NEEDED = {
    "COMPUTE_TASK_INFO": {"globalTaskId", "opType"},
    "TASK": {"globalTaskId", "startNs", "endNs"},
    "STRING_IDS": {"id", "value"},
}
# Columns of COMPUTE_TASK_INFO that point into STRING_IDS, by their names in kernel_details.csv.
_STRINGS = {
    "Type": "opType",
    "Name": "name",
    "Accelerator Core": "taskType",
    "HF32 Eligible": "hf32Eligible",
    "Input Shapes": "inputShapes",
    "Input Data Types": "inputDataTypes",
    "Input Formats": "inputFormats",
    "Output Shapes": "outputShapes",
    "Output Data Types": "outputDataTypes",
    "Output Formats": "outputFormats",
}
# The first name that a table has is read. Beside `blockNum`, `blockDim` is the size of a SIMT block.
_NUMBERS = {
    "Block Dim": ("COMPUTE_TASK_INFO", "blockNum", "blockDim"),
    "Mix Block Dim": ("COMPUTE_TASK_INFO", "mixBlockNum", "mixBlockDim"),
    "Stream ID": ("TASK", "streamId"),
    "Device_id": ("TASK", "deviceId"),
}
# Rows of TASK_PMU_INFO, with what each is divided by. The database counts in nanoseconds.
# msprof's own name for some of the ratios ends in `_extra`.
_COUNTERS = {
    "aicore_time(us)": ("aic_total_time", 1000),
    "aic_total_cycles": ("aic_total_cycles", 1),
    **{f"aic_{p}_ratio": (f"aic_{p}_ratio", 1) for p in ("mac", "scalar", "mte1", "mte2", "fixpipe")},
}
_STEPS_PER_CHECK = 100_000
_STEPS_PER_BYTE = 100


def is_database(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False  # The text reader names the cause.


def database_tasks(path: Path, name: str) -> Iterator[Task]:
    """Give the operators and the collectives in the order of their starts. The file is never written to."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as connection:
            _limit_work(connection, path.stat().st_size)
            tables = _tables(connection)
            if any(not columns <= tables.get(table, set()) for table, columns in _NEEDED.items()):
                raise InputError(
                    f"{name} is a SQLite database with no operators in it. The profiler's is called "
                    "ascend_pytorch_profiler*.db or msprof_*.db, and needs a profile of Level1"
                )
            cursor = connection.execute(_query(tables))
            columns = {column_key(column[0]): place for place, column in enumerate(cursor.description)}
            for number, cells in enumerate(cursor, 1):
                time_us = min(max(cells[1] or 0.0, 0.0), 1e15)
                yield Task(name, f"task {number}", str(cells[2] or ""), time_us, columns, cells)
    except sqlite3.Error as error:
        raise InputError(f"{name} is a damaged SQLite database ({error})") from None


def _limit_work(connection: sqlite3.Connection, file_bytes: int) -> None:
    """Keep the work in proportion to the file, whose repeated ids could multiply in a join without end."""
    checks, allowed = count(), 10 + file_bytes * _STEPS_PER_BYTE // _STEPS_PER_CHECK
    connection.set_progress_handler(lambda: next(checks) > allowed, _STEPS_PER_CHECK)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_LINE_CHARACTERS)
    connection.execute("PRAGMA trusted_schema = OFF")


def _tables(connection: sqlite3.Connection) -> dict[str, set[str]]:
    tables: dict[str, set[str]] = {}
    query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    for table, column in connection.execute(query):
        tables.setdefault(table, set()).add(column)
    return tables


def _query(tables: dict[str, set[str]]) -> str:
    """Select the start, the duration and the type, and then whatever else this release recorded."""
    cells = {
        "Start Time(us)": "TASK.startNs / 1000.0",
        "Duration(us)": "(TASK.endNs - TASK.startNs) / 1000.0",
    }
    joins = ["COMPUTE_TASK_INFO JOIN TASK USING (globalTaskId)"]
    for title, column in _STRINGS.items():
        if column in tables["COMPUTE_TASK_INFO"]:
            cells[title] = f"{column}_text.value"
            joins.append(f"STRING_IDS {column}_text ON {column}_text.id = COMPUTE_TASK_INFO.{column}")
    for title, (table, *names) in _NUMBERS.items():
        if found := [column for column in names if column in tables[table]]:
            cells[title] = f"{table}.{found[0]}"
    if tables.get("TASK_PMU_INFO", set()) >= {"globalTaskId", "name", "value"}:
        cells |= {title: f"pmu.{counter} / {unit}.0" for title, (counter, unit) in _COUNTERS.items()}
        means = ", ".join(
            f"AVG(IIF(s.value IN ('{counter}', '{counter}_extra'), p.value, NULL)) AS {counter}"
            for counter, _ in _COUNTERS.values()
        )
        joins.append(
            f"(SELECT globalTaskId, {means} FROM TASK_PMU_INFO p JOIN STRING_IDS s ON s.id = p.name "
            "GROUP BY globalTaskId) pmu ON pmu.globalTaskId = TASK.globalTaskId"
        )
    selected = ", ".join(f'{cell} AS "{title}"' for title, cell in cells.items())
    query = f"SELECT {selected} FROM {' LEFT JOIN '.join(joins)}"
    if tables.get("COMMUNICATION_OP", set()) >= {"startNs", "endNs", "opType"}:
        rest = ", NULL" * (len(cells) - 3)
        query += (
            f" UNION ALL SELECT startNs / 1000.0, (endNs - startNs) / 1000.0, s.value{rest}"
            " FROM COMMUNICATION_OP LEFT JOIN STRING_IDS s ON s.id = opType"
        )
    return f"{query} ORDER BY 1"

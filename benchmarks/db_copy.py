"""Memory and time of `db copy` as the measurements grow: `python -m benchmarks.db_copy`.

Each copy is the real command in a process of its own, from SQLite to PostgreSQL and from there to a new
SQLite file. The rows are made up, and written with SQL. It takes about three minutes.
"""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from db import Database, Measurement
from db.measurements import measurements
from search_spaces import Problem, Target, get_kernel, get_soc
from tests.support.postgres import Postgres, server_folder
from tests.support.processes import command, environment
from tilewright.cli.output import print_table
from tuner.answers import record

SIZES = (20_000, 1_000_000)
PROBLEMS = 1000
TARGET = 1.2
"""The most that the peak memory may grow from the smallest size."""


def fill(path: Path, rows: int) -> None:
    """Store a timing and its answers for each problem, and repeat those timings up to that many rows."""
    soc, kernel = get_soc("910b3"), get_kernel("catlass.basic")
    targets = [Target(soc, kernel, Problem(m, 256, 256)) for m in range(1, PROBLEMS + 1)]
    with Database(path) as db, db.write() as connection:
        record(connection, [Measurement(soc, kernel, t.problem, t.stock(), "cold", 9.0) for t in targets])
        names = [column.name for column in measurements.c if column.name not in ("id", "fingerprint")]
        columns = ", ".join(names)
        connection.exec_driver_sql(
            f"WITH RECURSIVE times(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM times WHERE i < ?) "
            f"INSERT INTO measurements (fingerprint, {columns}) "
            f"SELECT fingerprint || i, {columns} FROM times, measurements",
            (rows // PROBLEMS,),
        )


def copy(source: str, target: str, rows: int) -> tuple[float, float]:
    """Run the command, check that all arrived, and give its peak memory in MiB and its CPU seconds."""
    line = command("db", "copy", "--db", source, "--to", target)
    process = subprocess.Popen(line, env=environment(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    with Database(target) as db, db.read() as connection:
        arrived = connection.exec_driver_sql("SELECT count(*) FROM measurements").scalar()
    if status or arrived != rows:
        sys.exit(f"The copy has {arrived} measurements, not {rows}.")
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def main() -> None:
    if not server_folder():
        sys.exit("Skipped: PostgreSQL's server is not installed.")
    server, table, least = Postgres(), [], dict[str, float]()
    try:
        for rows in SIZES:
            with TemporaryDirectory() as folder:
                first, url, last = f"{folder}/first.db", server.new_database(), f"{folder}/last.db"
                # In a process of its own, since a child's peak memory starts from its parent's.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(fill, Path(first), rows).result()
                for way, source, target in (("to PostgreSQL", first, url), ("to SQLite", url, last)):
                    memory, cpu_s = copy(source, target, rows)
                    growth = memory / least.setdefault(way, memory)
                    table.append((way, f"{rows:,}", f"{cpu_s:.0f}", f"{memory:.0f}", f"{growth:.2f}", TARGET))
    finally:
        server.remove()
    print_table(("Copy", ">Measurements", ">CPU s", ">Peak MiB", ">Of the smallest", ">Target"), table)


if __name__ == "__main__":
    main()

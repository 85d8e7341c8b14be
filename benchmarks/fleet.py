"""The speed-up of a campaign on 8 workers over one: `python -m benchmarks.fleet`.

Real workers, a real search and a real PostgreSQL, with a runner that waits as a device does. It needs
the tests' dependencies, and takes about eight minutes.
"""

import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from db import Database
from search_spaces import Problem
from tilewright.output import print_table
from tuner import campaigns
from tuner.workloads import Entry, Workload

# The tests' stand-ins are untyped, which a plain import would bring under the type check.
_postgres, _fleet, _processes = (
    import_module(f"tests.support.{n}") for n in ("postgres", "fleet", "processes")
)

WORKERS = 8
PROBLEMS = 16
TRIALS = 8
WAIT_S = 3.0
"""For each measurement. A CATLASS candidate is compiled before it is timed."""
TARGET = 0.9


def run(db: Database, sizes: range, trials: int) -> float:
    """Seconds from `start` until the last problem ends."""
    workload = Workload(tuple(Entry(Problem(m, 1024, 1024)) for m in sizes))
    options = campaigns.CampaignOptions(runner="npu", budget=trials)
    campaign = campaigns.start(db, workload, _fleet.SOC, "catlass.basic", options=options)
    while (status := campaigns.status(db, campaign)).finished_at is None and status.workers:
        time.sleep(1)
    if status.finished_at is None or status.trials != len(sizes) * trials:
        sys.exit(f"The campaign made {status.trials} measurements, not {len(sizes) * trials}.")
    return status.finished_at - status.created_at


def campaign_s(url: str, workers: int) -> float:
    """With the workers already up."""
    with (
        TemporaryDirectory() as folder,
        Database(url) as db,
        _fleet.Fleet(Path(folder), url, wait_s=WAIT_S, heartbeat_s=1.0, lost_after_s=20.0) as fleet,
    ):
        fleet.add(workers)
        _processes.wait_for(lambda: len(campaigns.workers(db)) == workers)
        # A worker's first search imports Optuna and scipy, which eight of them would queue for here.
        run(db, range(1, workers + 1), 2)
        return run(db, range(256, 256 * PROBLEMS + 1, 256), TRIALS)


def main() -> None:
    if not _postgres.server_folder():
        sys.exit("Skipped: PostgreSQL's server is not installed.")
    server = _postgres.Postgres()
    try:
        times_s = {workers: campaign_s(server.new_database(), workers) for workers in (1, WORKERS)}
    finally:
        server.remove()
    print(f"{PROBLEMS} problems of {TRIALS} measurements, each a wait of {WAIT_S} s\n")
    rows = []
    for workers, time_s in times_s.items():
        speed_up, busy = times_s[1] / time_s, PROBLEMS * TRIALS * WAIT_S / (workers * time_s)
        target = f"{TARGET}" if workers == WORKERS else ""
        rows.append(
            (workers, f"{time_s:.1f}", f"{busy:.0%}", f"{speed_up:.2f}x", f"{speed_up / workers:.2f}", target)
        )
    print_table((">Workers", ">Time s", ">Devices busy", ">Speed-up", ">Of linear", ">Target"), rows)


if __name__ == "__main__":
    main()

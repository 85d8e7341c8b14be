"""The speed-up of a campaign on 8 workers over one: `python -m benchmarks.fleet`.

Real workers, a real search and a real PostgreSQL, with a runner that waits as a device does. It needs
the tests' dependencies, and takes about three minutes. Each worker gets the same share: one alone tunes an
eighth of the problems, spread evenly over their sizes.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from db import Database
from search_spaces import Problem
from tests.support.fleet import SOC, Fleet
from tests.support.postgres import Postgres, server_folder
from tests.support.processes import wait_for
from tilewright.cli.output import print_table
from tuner import campaigns
from tuner.workloads import Entry, Workload

WORKERS = 8
PROBLEMS = 24
SIZES = range(256, 256 * PROBLEMS + 1, 256)
TRIALS = 8
WAIT_S = 3.0
"""For each measurement. A CATLASS candidate is compiled before it is timed."""
TARGET = 0.9


def run(db: Database, sizes: range, trials: int) -> float:
    """Seconds from `start` until the last problem ends."""
    workload = Workload(tuple(Entry(Problem(m, 1024, 1024)) for m in sizes))
    options = campaigns.CampaignOptions(runner="npu", budget=trials)
    campaign = campaigns.start(db, workload, SOC, "catlass.basic", options=options)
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
        Fleet(Path(folder), url, wait_s=WAIT_S, heartbeat_s=1.0, lost_after_s=20.0) as fleet,
    ):
        fleet.add(workers)
        wait_for(lambda: len(campaigns.workers(db)) == workers)
        # The first campaign also opens the queue and loads the cost model.
        run(db, range(1, workers + 1), 2)
        step = WORKERS // workers
        return run(db, SIZES[step // 2 :: step], TRIALS)


def main() -> None:
    if not server_folder():
        sys.exit("Skipped: PostgreSQL's server is not installed.")
    server = Postgres()
    try:
        times_s = {workers: campaign_s(server.new_database(), workers) for workers in (1, WORKERS)}
    finally:
        server.remove()
    share = PROBLEMS // WORKERS
    print(f"{share} problems for each worker, of {TRIALS} measurements, each a wait of {WAIT_S} s\n")
    rows = []
    for workers, time_s in times_s.items():
        of_linear, busy = times_s[1] / time_s, share * TRIALS * WAIT_S / time_s
        figures = f"{time_s:.1f}", f"{busy:.0%}", f"{workers * of_linear:.2f}x", f"{of_linear:.2f}"
        rows.append((workers, workers * share, *figures, TARGET if workers == WORKERS else ""))
    header = ">Workers", ">Problems", ">Time s", ">Devices busy", ">Speed-up", ">Of linear", ">Target"
    print_table(header, rows)


if __name__ == "__main__":
    main()

"""Campaigns and workers as text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from search_spaces.wording import counted
from tilewright.cli.output import console, note, print_table
from tuner.campaigns import CampaignStatus, WorkerStatus

_CAMPAIGN_HEADER = (
    "Id",
    "Name",
    "SoC",
    "Runner",
    "State",
    ">Done",
    ">Measured",
    ">Failed",
    ">Trials",
    ">Left",
)
_WORKER_HEADER = ("Worker", "SoC", "Runner", ">Device", "State", ">Heartbeat", "Problem")


def print_status(found: Sequence[CampaignStatus], workers: Sequence[WorkerStatus]) -> None:
    if found:
        print_table(_CAMPAIGN_HEADER, map(_campaign_row, found), below=("Name", "SoC", "Runner"))
    else:
        print("No campaigns yet. Start one with `tilewright campaign start WORKLOAD --soc SOC`.")
    if workers:
        print()
        print_table(_WORKER_HEADER, map(_worker_row, workers), below=("Problem",))
    for item in found:
        for failure in item.failures:
            print(f"Campaign {item.id} failed on {failure.problem}: {failure.reason}")
        if item.out_of_time:
            late = counted(item.out_of_time, "problem")
            print(f"Campaign {item.id} ran out of time on {late}; `resume` goes on.")
        if waiting := waiting_text(item):
            note(waiting)


def waiting_text(item: CampaignStatus) -> str | None:
    if item.workers or item.state not in ("queued", "running"):
        return None
    return f"Campaign {item.id} waits for a worker: run `{item.worker_command}`."


@contextmanager
def live_progress() -> Iterator[Callable[[Sequence[CampaignStatus]], None]]:
    """Give a function that draws a bar on standard error for each campaign that has not ended."""
    with Live(console=console(stderr=True), transient=True, auto_refresh=False) as live:

        def show(found: Sequence[CampaignStatus]) -> None:
            grid = Table.grid(padding=(0, 2))
            for item in (item for item in found if item.state in ("queued", "running")):
                bar = ProgressBar(item.total, item.done + item.failed, width=30)
                left = f"{_duration(item.time_left_s)} left" if item.time_left_s else item.state
                counts = f"{item.done}/{item.total} done, {item.failed} failed, {item.workers} workers"
                grid.add_row(f"Campaign {item.id}", bar, counts, left)
            live.update(grid, refresh=True)

        yield show


def _campaign_row(c: CampaignStatus) -> tuple[object, ...]:
    left = _duration(c.time_left_s) if c.state == "running" else None
    return c.id, c.name, c.soc, c.runner, c.state, f"{c.done}/{c.total}", c.measured, c.failed, c.trials, left


def _worker_row(w: WorkerStatus) -> tuple[object, ...]:
    return w.id, w.soc or "any", w.runner, w.device, w.state, f"{_duration(w.silent_s)} ago", w.problem


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else str(timedelta(seconds=round(seconds)))

"""Everything that touches DBOS: a queue for each SoC and pool, and a workflow for each job."""

import uuid
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowSerializationFormat
from sqlalchemy import Connection

from db import Database

_APPLICATION = "tilewright"
_VERSION = "1"
"""Workers take only jobs of their version. DBOS's default follows the code, which strands jobs."""
_POLL_S = 0.2
_JSON = WorkflowSerializationFormat.PORTABLE

turns: SimpleQueue[tuple[str, Future[bool]]] = SimpleQueue()
"""A job that waits for its next problem to be worked on, and where to say whether it should ask again.

DBOS runs a job from each queue at once, on threads of its own. One thread serves these turns, so that
the device does one thing at a time.
"""


@DBOS.step(name="next_problem")
def _next_problem(job: str) -> bool:
    more: Future[bool] = Future()
    turns.put((job, more))
    return more.result()


# Attempts are counted by problem instead: DBOS would also count a clean stop, and fail a whole batch.
@DBOS.workflow(name="job", serialization_type=_JSON, max_recovery_attempts=None)
def _job(job: str) -> None:
    while _next_problem(job):
        pass


def migrate(db: Database) -> None:
    """Creates or upgrades DBOS's own tables."""
    with db.read():  # For its one-line errors.
        DBOS.migrate(_url(db))


class Queues:
    """One worker's side of the queues. A process has at most one."""

    def __init__(self, db: Database, worker: str, pool: str, idle_limit_s: float) -> None:
        self._pool = pool
        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                "executor_id": worker,
                "system_database_url": _url(db),
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_idle_transaction_timeout_sec": idle_limit_s,
                "log_level": "ERROR",
            }
        )
        self._client = DBOSClient(system_database_url=_url(db), application_name=_APPLICATION, lazy=True)

    def listen(self, chips: Iterable[str]) -> None:
        DBOS.listen_queues([self._name(chip) for chip in chips])
        DBOS.launch()

    def open(self, chip: str) -> None:
        """Workers poll only the queues that were opened, so one that serves any SoC polls few."""
        DBOS.register_queue(self._name(chip), worker_concurrency=1, polling_interval_sec=_POLL_S)

    def send(self, connection: Connection, chip: str, priority: int) -> str:
        """A new job, which exists once the caller's transaction commits. The lowest priority runs first."""
        job = uuid.uuid4().hex
        options: EnqueueOptions = {
            "workflow_name": "job",
            "workflow_id": job,
            "queue_name": self._name(chip),
            "app_version": _VERSION,
            "priority": priority,
            "serialization_type": _JSON,
        }
        self._client.enqueue_in_transaction(connection, options, job)
        return job

    def take_over(self, gone_among: Callable[[set[str]], set[str]]) -> set[str]:
        """Queues again the jobs of the workers that are gone, and names those workers.

        Who is gone is asked after the jobs are listed, or a worker that joined in between would look dead.
        """
        holders = {job.executor_id for job in _jobs("PENDING")}
        return {worker for worker in gone_among(holders) if DBOS.recover_workflows([worker])}

    def drop_all_but(self, wanted: Callable[[], Collection[str]]) -> None:
        """`wanted` is asked after the jobs are listed, so that a job sent in between is left alone."""
        waiting = {job.workflow_id for job in _jobs("ENQUEUED")}
        if unwanted := waiting.difference(wanted()):
            DBOS.cancel_workflows(sorted(unwanted))

    def close(self) -> None:
        """A job in hand stays this worker's until another takes it over."""
        DBOS.destroy()
        self._client.destroy()

    def _name(self, chip: str) -> str:
        return f"{chip}.{self._pool}"


def _jobs(status: str) -> list[Any]:
    return DBOS.list_workflows(status=status, name="job", load_input=False, load_output=False)


def _url(db: Database) -> str:
    return db.url.render_as_string(hide_password=False)

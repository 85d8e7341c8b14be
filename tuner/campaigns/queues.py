"""Everything that touches DBOS: a queue for each SoC and pool, and a workflow for each job."""

import logging
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import UTC, datetime
from queue import Queue
from typing import Any

from dbos import (
    DBOS,
    DBOSClient,
    DBOSConfig,
    DBOSPortableJSONSerializer,
    EnqueueOptions,
    WorkflowSerializationFormat,
)
from dbos import error as dbos_errors
from sqlalchemy import Connection, inspect

from db import Database, DatabaseError

_APPLICATION = "tilewright"
_VERSION = "1"
"""Workers take only jobs of their version. DBOS's default follows the code, which strands jobs."""
_POLL_S = 0.2
_JSON = WorkflowSerializationFormat.PORTABLE
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
_DELETED_AT_ONCE = 500

turns: Queue[tuple[str, Future[bool]]] = Queue()
"""A job that waits for its next problem to be worked on, and where to say whether it should ask again.

DBOS runs a job from each queue at once, on threads of its own. One thread serves these turns, so that
the device does one thing at a time. It is no `SimpleQueue`: in Python 3.11, that one's `get` waits for
ever if its timeout passes while a signal is being handled.
"""
_running: list[str] = []
"""The jobs that have a thread in this process."""


@DBOS.step(name="next_problem")
def _next_problem(job: str) -> bool:
    more: Future[bool] = Future()
    turns.put((job, more))
    return more.result()


# Attempts are counted by problem instead: DBOS would also count a clean stop, and fail a whole batch.
@DBOS.workflow(name="job", serialization_type=_JSON, max_recovery_attempts=None)
def _job(job: str) -> None:
    _running.append(job)
    try:
        while _next_problem(job):
            pass
    finally:
        _running.remove(job)


def migrate(db: Database) -> None:
    """Create or upgrade DBOS's own tables."""
    with db.plain_errors():
        DBOS.migrate(_url(db))


def queue_name(chip: str, pool: str) -> str:
    return f"{chip}.{pool}"


def ended_jobs(db: Database, before: float, limit: int | None = None) -> list[str]:
    """Give the ids of the jobs that ended before that time."""
    with db.read() as connection:
        if not inspect(connection).has_table("workflow_status", None if db.is_sqlite else "dbos"):
            return []
    with _own_client(db) as client:
        found = client.list_workflows(
            status=_ENDED,
            name="job",
            completed_before=datetime.fromtimestamp(before, UTC).isoformat(),
            limit=limit,
            load_input=False,
            load_output=False,
        )
    return [job.workflow_id for job in found]


def delete_jobs(db: Database, jobs: list[str]) -> None:
    """Delete ended jobs. What became of their problems is in the campaigns' own rows."""
    with _own_client(db) as client:
        for start in range(0, len(jobs), _DELETED_AT_ONCE):
            client.delete_workflows(jobs[start : start + _DELETED_AT_ONCE])


class Queues:
    """One worker's side of the queues. A process has at most one."""

    def __init__(self, db: Database, worker: str) -> None:
        self._db, self._worker = db, worker
        self._idle: set[str] = set()
        config: DBOSConfig = {
            "name": _APPLICATION,
            "application_version": _VERSION,
            "executor_id": worker,
            "system_database_url": _url(db),
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "ERROR",
        }
        if not db.is_sqlite:
            # It shares the worker's few connections. Jobs send no messages, so none has to listen.
            config |= {"system_database_engine": db.engine, "use_listen_notify": False}
        DBOS(config=config)
        logging.getLogger("dbos").addFilter(_in_one_line)
        self._client = _client(db)

    def listen(self, queues: Iterable[str]) -> None:
        """Start taking jobs. The first worker also creates DBOS's tables."""
        DBOS.listen_queues(list(queues))
        with _plain_errors(self._db):
            DBOS.launch()

    def open(self, queue: str) -> None:
        """Register a queue. Workers poll only those that were opened, so one for any SoC polls few."""
        with _plain_errors(self._db):
            DBOS.register_queue(queue, worker_concurrency=1, polling_interval_sec=_POLL_S)

    def send(self, connection: Connection, queue: str, priority: int) -> str:
        """Make a job, which exists once the caller's transaction commits. The lowest priority runs first."""
        job = uuid.uuid4().hex
        options: EnqueueOptions = {
            "workflow_name": "job",
            "workflow_id": job,
            "queue_name": queue,
            "app_version": _VERSION,
            "priority": priority,
            "serialization_type": _JSON,
        }
        self._client.enqueue_in_transaction(connection, options, job)
        return job

    def take_over(self, gone_among: Callable[[set[str]], set[str]]) -> set[str]:
        """Queue again the jobs of the workers that are gone, and name those workers.

        Who is gone is asked after the jobs are listed, or a worker that joined in between would look dead.
        """
        holders = {job.executor_id for job in self._jobs("PENDING")}
        with _plain_errors(self._db):
            return {worker for worker in gone_among(holders) if DBOS.recover_workflows([worker])}

    def live_jobs(self) -> set[str]:
        """Give the jobs that wait or run, after ending those of this worker's whose threads have died.

        A job has no thread for a moment as it starts and ends, so it has to be seen without one twice.
        """
        found = self._jobs("ENQUEUED", "PENDING")
        own = {job.workflow_id for job in found if (job.status, job.executor_id) == ("PENDING", self._worker)}
        idle = own.difference(_running)
        dead, self._idle = idle & self._idle, idle
        self._cancel(dead)
        return {job.workflow_id for job in found} - dead

    def drop_all_but(self, wanted: Callable[[], Collection[str]]) -> None:
        """Cancel the other waiting jobs. `wanted` is asked last, so a job sent meanwhile is left alone."""
        waiting = {job.workflow_id for job in self._jobs("ENQUEUED")}
        self._cancel(waiting.difference(wanted()))

    def close(self) -> None:
        """Stop DBOS. A job in hand stays this worker's until another takes it over."""
        DBOS.destroy()
        self._client.destroy()

    def _cancel(self, jobs: set[str]) -> None:
        if jobs:
            with _plain_errors(self._db):
                DBOS.cancel_workflows(sorted(jobs))

    def _jobs(self, *states: str) -> list[Any]:
        with _plain_errors(self._db):
            return self._client.list_workflows(
                status=list(states), name="job", load_input=False, load_output=False
            )


def _client(db: Database) -> DBOSClient:
    """Make a client that raises in an outage, where DBOS's own calls wait for up to a minute past it."""
    return DBOSClient(
        system_database_url=_url(db),
        system_database_engine=None if db.is_sqlite else db.engine,
        application_name=_APPLICATION,
        retry_connection_errors=False,
        lazy=True,
    )


@contextmanager
def _own_client(db: Database) -> Iterator[DBOSClient]:
    client = _client(db)
    try:
        with _plain_errors(db):
            yield client
    finally:
        client.destroy()


@contextmanager
def _plain_errors(db: Database) -> Iterator[None]:
    try:
        with db.plain_errors():
            yield
    except dbos_errors.DBOSQueryTimeoutError as error:
        raise DatabaseError(f"database {db.name}: listing the jobs timed out") from error.__cause__


def _in_one_line(record: logging.LogRecord) -> bool:
    """Keep DBOS's tracebacks out of the log. A cancelled job is no error, and a failed one is sent again."""
    error = record.exc_info[1] if record.exc_info else None
    if error is not None:
        reason = str(error).strip().partition("\n")[0]
        record.msg, record.args, record.exc_info = f"{record.getMessage()} {reason}", (), None
    return not isinstance(error, dbos_errors.DBOSAwaitedWorkflowCancelledError)


def _url(db: Database) -> str:
    return db.url.render_as_string(hide_password=False)

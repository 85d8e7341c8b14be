"""One worker's try at one problem."""

import logging
import threading
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, exc

from db import Database, DatabaseError, campaigns, jobs, workers
from db.answers import problem_of
from search_spaces import InputError
from search_spaces.wording import problem_text
from tuner.campaigns.runners import Runners, needs_device, targets_of
from tuner.cost_model.calibrated import Models
from tuner.runners.npu.device import DeviceError
from tuner.search import Budget, tune_problem

MAX_ATTEMPTS = 3
HOST_FAULTS = (DeviceError, OSError)
"""A broken host must leave the fleet, or it would fail a whole campaign in seconds."""
_REASON_LENGTH = 1000
_log = logging.getLogger(__name__)


@dataclass
class Attempt:
    """It may run twice at once, after a pause. Only the worker that holds the problem can end it."""

    db: Database
    runners: Runners
    worker: str
    problem: Row[Any]
    leaving: threading.Event
    _deadline: float | None = None
    _late: bool = False
    _interrupted: bool = False

    def run(self) -> None:
        """Tune the problem. An outage or a fault of this host is raised, and another try resumes it."""
        with self.db.write() as connection:
            campaign = campaigns.lock(connection, self.problem.campaign)
            number = jobs.take(connection, self.problem, self.worker)
            if number is None:
                return
            if campaign.started_at is None:
                campaigns.change(connection, campaign.id, started_at=workers.now(connection))
                campaign = campaigns.lock(connection, campaign.id)
        if number > MAX_ATTEMPTS:
            self._end("failed", f"{MAX_ATTEMPTS} workers died or fell silent while tuning it")
            return
        try:
            self._search(campaign)
        except HOST_FAULTS as error:
            # It uses up an attempt, or a problem that no host can take would stop every worker for ever.
            if number == MAX_ATTEMPTS:
                self._end("failed", f"{MAX_ATTEMPTS} workers were lost on it, the last because {error}")
            raise
        except Exception as error:
            if is_outage(error):
                raise
            plain = isinstance(error, InputError | DatabaseError)
            self._end("failed", str(error) if plain else f"{type(error).__name__}: {error}")

    def _search(self, campaign: Row[Any]) -> None:
        row, runner = self.problem, self.runners.runner_for(campaign)
        targets = targets_of(campaign, row)
        soc = targets[0].soc
        if campaign.wall_time_s is not None and needs_device(runner, targets):
            self._deadline = campaign.started_at + campaign.wall_time_s
        outcome = tune_problem(
            self.db,
            Models.load(self.db).for_soc(soc),
            runner,
            targets,
            Budget(campaign.budget, campaign.seed, campaign.sampler),
            run_id=f"campaign-{campaign.id}-{campaign.created_at:.3f}-{row.position}",
            should_stop=self._should_stop,
        )
        if self._interrupted:
            with self.db.write() as connection:
                jobs.hand_back(connection, self.problem, self.worker)
            return
        notes = ("the wall time ran out",) * self._late + outcome.notes
        measured = outcome.answer.source == "measured"
        self._end(
            "late" if self._late else "done", "; ".join(notes), trials=outcome.trials, measured=measured
        )

    def _should_stop(self) -> bool:
        with self.db.read() as connection:
            held = jobs.holds(connection, self.problem, self.worker)
            self._interrupted |= self.leaving.is_set() or not held
            self._late = self._deadline is not None and workers.now(connection) > self._deadline
        return self._interrupted or self._late

    def _end(self, state: str, reason: str, **result: object) -> None:
        reason = "".join(c if c.isprintable() else " " for c in reason[:_REASON_LENGTH])
        with self.db.write() as connection:
            ended = jobs.end(connection, self.problem, self.worker, state=state, reason=reason, **result)
        if ended:
            text = problem_text(problem_of(self.problem))
            _log.info("campaign %d: %s %s%s", self.problem.campaign, text, state, reason and f": {reason}")


def is_outage(error: BaseException) -> bool:
    """Say whether the database is away, busy, full or read-only, and not refusing the statement itself."""
    cause = error.__cause__ if isinstance(error, DatabaseError) else error
    return isinstance(cause, exc.OperationalError | exc.InternalError | exc.TimeoutError)

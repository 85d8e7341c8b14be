"""Stored answers, failed tilings and fitted models, in memory and kept in step with the database."""

import time
from contextlib import suppress
from dataclasses import replace

from db import Database, DatabaseError, answer_rows, changes, failed_tilings
from search_spaces.registry import added_kernels
from tuner.answers import Resolver
from tuner.answers.recording import catch_up
from tuner.answers.stored import checked
from tuner.answers.user_kernels import load_kernels
from tuner.cost_model.calibrated import Models

SILENT_S = 3.0


class Index:
    """Readers never wait: while the database is down they see what it last held."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._position = changes.START
        self._kernels = added_kernels()
        self.resolver = Resolver()
        self.generation = 0
        """Goes up after each change, so whatever was derived under an earlier one may be out of date."""
        self._reachable = True
        self._waiting_since: float | None = None
        self.refresh()

    @property
    def database_up(self) -> bool:
        """False also while the database keeps its connections open and does not answer."""
        since = self._waiting_since
        return self._reachable and (since is None or time.monotonic() < since + SILENT_S)

    def refresh(self) -> None:
        """Read what has changed. For one thread at a time."""
        self._waiting_since = time.monotonic()
        try:
            if not self._reachable:
                self._db.reopen()
                with suppress(DatabaseError):  # It may have come back read-only.
                    catch_up(self._db)
            self._follow()
        except DatabaseError:
            self._reachable = False
            raise
        finally:
            self._waiting_since = None
        self._reachable = True

    def _follow(self) -> None:
        with self._db.read() as connection:
            load_kernels(connection)
            kernels = added_kernels()
            # Kernels are equal by name, and one that was registered again may have other rules.
            same_kernels = list(map(id, kernels)) == list(map(id, self._kernels))
            position, models = changes.position(connection), Models.read(connection)
            if same_kernels and (position, models) == (self._position, self.resolver.models):
                return
            goes_on = same_kernels and changes.continues(connection, self._position)
            resolver, seen = (self.resolver, self._position.revision) if goes_on else (Resolver(), -1)
            resolver.failed.add(failed_tilings.read(connection, seen))
            for row in answer_rows.since(connection, seen):
                resolver.stored.add(checked(row))
                self._waiting_since = time.monotonic()
        self.resolver, self._position, self._kernels = replace(resolver, models=models), position, kernels
        self.generation += 1

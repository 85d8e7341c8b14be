"""Stored answers, failed tilings and fitted models, in memory and kept in step with the database."""

from db import Database, DatabaseError, answer_rows, failed_tilings
from tuner.failed import FailedTilings
from tuner.predictions import Models
from tuner.stored import StoredAnswers

_LATE_IDS = 10_000
"""PostgreSQL can commit measurements out of the order of their ids, so the last ones are read again."""


class Index:
    """Readers never wait: while the database is down they see what it last held."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._revision, self._last_id = -1, 0
        self.stored = StoredAnswers()
        self.failed = FailedTilings()
        self.models = Models()
        self.generation = 0
        """Goes up after each change, so whatever was derived under an earlier one may be out of date."""
        self.database_up = True
        self.refresh()

    def refresh(self) -> None:
        """For one thread at a time."""
        try:
            self._catch_up()
        except DatabaseError:
            self.database_up = False
            raise
        self.database_up = True

    def _catch_up(self) -> None:
        models = Models.load(self._db)
        with self._db.read() as connection:
            # Read before the rows, so that a write in between is seen twice and never missed.
            revision, last_id = answer_rows.revision(connection), failed_tilings.last_id(connection)
            if (revision, last_id, models) == (self._revision, self._last_id, self.models):
                return
            if revision < self._revision or last_id < self._last_id:  # It was restored from a backup.
                self.stored = StoredAnswers(answer_rows.since(connection, -1))
                self.failed = FailedTilings(failed_tilings.read(connection))
            else:
                self.failed.add(failed_tilings.read(connection, self._last_id - _LATE_IDS))
                for row in answer_rows.since(connection, self._revision):
                    self.stored.add(row)
        self._revision, self._last_id, self.models = revision, last_id, models
        self.generation += 1

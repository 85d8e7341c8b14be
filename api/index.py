"""The stored answers and the fitted models, in memory and kept in step with the database."""

from db import Database, DatabaseError, answer_rows
from tuner.predictions import Models
from tuner.stored import StoredAnswers


class Index:
    """Readers never wait: while the database is down they see what it last held."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._revision = -1
        self.stored = StoredAnswers()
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
            revision = answer_rows.revision(connection)
            if revision == self._revision and models == self.models:
                return
            if revision < self._revision:  # The database was restored from a backup.
                self.stored = StoredAnswers(answer_rows.since(connection, -1))
            else:
                for row in answer_rows.since(connection, self._revision):
                    self.stored.add(row)
        self._revision, self.models = revision, models
        self.generation += 1

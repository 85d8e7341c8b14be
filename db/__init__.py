"""Tables, and the queries on them. SQLite by default, PostgreSQL for a fleet."""

from db.answers import Answer
from db.database import Database, DatabaseError
from db.measurements import Measurement, Status

__all__ = ["Answer", "Database", "DatabaseError", "Measurement", "Status"]

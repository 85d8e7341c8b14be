"""Real parts for the tests: processes, PostgreSQL and the reference data."""

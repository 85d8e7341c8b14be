"""Reads the matmuls out of a profile: the profiler's CSV files, or its SQLite database."""

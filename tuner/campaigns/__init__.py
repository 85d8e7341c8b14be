"""Workloads that a fleet of workers tunes."""

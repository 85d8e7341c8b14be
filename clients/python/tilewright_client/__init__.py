"""Tilewright for other processes."""

"""The pages at `/`."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    """Add the pages and their static files."""

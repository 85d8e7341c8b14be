"""Finds the commands of a package, so that a new command is one new file."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

import typer


def register_all(app: typer.Typer, package: ModuleType) -> None:
    for module in iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}").register(app)

"""Some pairs of Typer and Click crash on these, so CI also runs them with the lowest versions."""

import pytest
from typer.testing import CliRunner

from tilewright.cli import build_app


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("db backup", "Missing argument 'PATH'"),
        ("db copy", "Missing option '--to'"),
        ("db forget --import one", "Invalid value for '--import'"),
        ("db prune --help", " [env var:"),
    ],
)
def test_usage_is_explained(line, text):
    assert text in " ".join(CliRunner().invoke(build_app(), line.split()).output.split())

import os

import pytest
from hypothesis import HealthCheck, settings

from db import Database
from tests.support.postgres import Postgres, server_folder
from tests.support.processes import ROOT, Cli
from tests.support.user_kernels import Lab, forget_kernels

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    """CI has everything, so a skip there would hide a test that no longer runs."""
    if report.skipped and os.environ.get("TILEWRIGHT_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped where nothing may be: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return folder


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def db(tmp_path):
    """The SQLite database that `cli` uses by default."""
    with Database(tmp_path / "tilewright.db") as database:
        yield database


@pytest.fixture(scope="session")
def postgres():
    if not server_folder():
        pytest.skip("PostgreSQL's server is not installed")
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def db_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "tilewright.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def any_db(db_url):
    with Database(db_url) as database:
        yield database


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A folder for a user's kernel, with a cache and device locks of its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield Lab(tmp_path)
    forget_kernels()

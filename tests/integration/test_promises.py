"""What a release offered stays, and what it stored opens whole. Never rewrite a fixture to pass these."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from db import Database, Status, answers, demand, measurements, usage
from search_spaces import Problem, get_soc, targets_for
from tests.support.processes import ROOT
from tests.support.surface import surface
from tuner import campaigns
from tuner.answers.resolve import lookup

FIXTURES = ROOT / "tests" / "fixtures"
SOC = get_soc("Ascend910B3")


def test_nothing_public_is_removed_and_all_of_it_is_pinned():
    pinned, today = set((FIXTURES / "surface.txt").read_text().splitlines()), surface()
    assert pinned - today == set(), "these were released, so they have to stay"
    assert today - pinned == set(), "add these lines to surface.txt: they become promises"


def rows(path, columns=None):
    """By table, of the given columns or else of all."""
    with closing(sqlite3.connect(path)) as connection:
        if columns is None:
            query = "SELECT t.name, group_concat(c.name) FROM sqlite_master t, pragma_table_info(t.name) c"
            columns = dict(connection.execute(f"{query} WHERE t.type = 'table' GROUP BY t.name"))
            del columns["alembic_version"]
        return columns, {
            table: set(connection.execute(f"SELECT {names} FROM {table}")) for table, names in columns.items()
        }


@pytest.fixture
def released(tmp_path):
    """Its timings are made up, and it has a row in each of our tables."""
    return shutil.copy(FIXTURES / "database_0005.db", tmp_path / "tilewright.db")


def test_a_released_database_keeps_every_row(released):
    columns, before = rows(released)
    assert len(before["measurements"]) == 3
    Database(released).close()
    assert rows(released, columns)[1] == before


def test_a_released_database_still_means_the_same(released):
    problem = Problem(1024, 576, 6144, trans_b=True)
    with Database(released) as db:
        answer = lookup(db, targets_for(SOC, "catlass", problem))
        assert (answer.target.kernel.name, answer.source) == ("catlass.optimized", "measured")
        assert (answer.tiling["l1_m"], answer.time_us, answer.stock_us) == (256, 50.0, 75.0)
        assert [each.name for each in campaigns.list_campaigns(db)] == ["evening run"]
        with db.read() as connection:
            assert {each.target.problem.shape for each in answers.of_soc(connection, SOC)} == {
                "1024x576x6144",
                "16x512x256",
            }
            statuses = [each.status for each in measurements.of_soc(connection, SOC)]
            assert statuses == [Status.OK, Status.OK, Status.WRONG_RESULT]
            assert usage.of_soc(connection, SOC)[problem.key].calls == 7
            assert [each.problem.shape for each in demand.most_at_stake(connection)] == ["3x512x256"]


def test_a_database_of_the_second_release_keeps_every_row_and_its_meaning(cli, tmp_path):
    """Its timings are made up. It has workloads, imports, a pin, a forgotten host and a user's kernel."""
    path = shutil.copy(FIXTURES / "database_0009.db", tmp_path / "tilewright.db")
    columns, before = rows(path)
    Database(path).close()
    assert rows(path, columns)[1] == before
    asked = ("lookup", "8x512x256", "--soc", "910b3", "--kernel")
    assert [cli.json(*asked, name)[0]["time_us"] for name in ("catlass.basic", "acme.gemm")] == [9, 30]
    assert {each["name"] for each in cli.json("workloads")} == {"earlier", "decode.csv"}

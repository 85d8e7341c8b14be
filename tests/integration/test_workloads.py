import csv
import io
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from db import usage, workloads
from db.usage import Usage
from db.workloads import WorkloadName
from search_spaces import Problem, get_soc
from tests.support.processes import ROOT, wait_for
from tests.support.service import serving
from tuner import campaigns
from tuner.workloads import Entry, Workload
from tuner.workloads.naming import name_of_content

SOC = get_soc("910b3")
TUNE = ("--soc", "910b3", "--kernel", "catlass.basic")


def problem_list(path, **calls):
    path.parent.mkdir(exist_ok=True)
    path.write_text("m,n,k,calls\n" + "".join(f"{name[1:]},64,64,{count}\n" for name, count in calls.items()))
    return path


def listed(cli):
    return {each["name"]: (each["problems"], each["calls"]) for each in cli.json("workloads")}


def table_calls(http, **query):
    rows = csv.DictReader(io.StringIO(http.get("/tilings.csv", params=query).text))
    return {int(row["m"]): int(row["calls"]) for row in rows}


def test_a_path_or_a_name_replaces_and_anything_else_is_kept_apart(cli, db, tmp_path):
    first = problem_list(tmp_path / "a" / "shapes.csv", m16=4096, m32=1)
    cli("tune", first, *TUNE)
    cli("tune", "16x64x64", *TUNE)
    cli("tune", problem_list(tmp_path / "b" / "shapes.csv", m16=4, m48=2), *TUNE)
    assert listed(cli) == {"shapes.csv": (2, 4097), "shapes.csv-2": (2, 6)}
    cli("tune", problem_list(first, m16=100), *TUNE)
    cli("tune", "48x64x64", *TUNE, "--name", "shapes.csv-2")
    assert listed(cli) == {"shapes.csv": (1, 100), "shapes.csv-2": (1, 1)}

    with serving(db) as http:
        assert table_calls(http) == {16: 100, 32: 1, 48: 1}
        assert table_calls(http, workload="shapes.csv") == {16: 100}
        assert http.get("/?workload=none").status_code == 422
    cli("export", "snapshot", "--soc", "910b3", "--workload", "shapes.csv", "-o", "one.json")
    answers = json.loads((tmp_path / "one.json").read_text())["kernels"]["catlass.basic"]["answers"]
    assert list(answers["cold"]) == ["16x64x64"]
    assert "none named" in cli("export", "csv", "--soc", "910b3", "--workload", "x", "-o", "x", code=2).stderr
    assert [each["name"] for each in cli.json("workloads", "--remove", "shapes.csv")] == ["shapes.csv-2"]


def test_a_second_upload_and_the_demand_leave_a_profile_alone(any_db):
    problem = Problem(16, 64, 64)
    for use in (Usage(30, 10.0, "MatMulV3"), Usage(10, 50.0), Usage(10, 50.0)):
        upload = Workload((Entry(problem, use),))
        campaigns.start(any_db, upload, SOC, stored_as=name_of_content("kernel_details.csv", upload))
    campaigns.start(any_db, Workload((Entry(problem, Usage(999)),)), SOC)
    with any_db.write() as connection:
        assert [(each.name, each.calls) for each in workloads.listed(connection)] == [
            ("kernel_details.csv", 30),
            ("kernel_details.csv-2", 10),
        ]
        assert usage.of_soc(connection, SOC) == {problem.key: Usage(40, 20.0, "MatMulV3")}
        assert workloads.save(connection, SOC, WorkloadName("夜间\u3000任务"), {}) == "夜间\u3000任务"


def test_the_counts_of_a_released_database_become_one_workload(cli, tmp_path):
    shutil.copy(ROOT / "tests" / "fixtures" / "database_0005.db", tmp_path / "tilewright.db")
    with closing(sqlite3.connect(tmp_path / "tilewright.db")) as connection:
        before = connection.execute("SELECT count(*), sum(calls) FROM usage").fetchone()
    assert listed(cli) == {"earlier": before}


def back_up(source, destination):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(destination)) as other:
        one.backup(other)


@pytest.mark.parametrize("restore", [back_up, os.replace, shutil.copyfile])
def test_the_service_follows_a_database_that_is_restored_from_a_copy(cli, db, tmp_path, restore):
    cli("tune", "16x64x64", *TUNE)
    back_up(tmp_path / "tilewright.db", tmp_path / "copy.db")
    cli("tune", "32x64x64", *TUNE)
    # The copy goes on to a later revision, so the numbers alone do not show that it is another history.
    cli("tune", "48x64x64", "64x64x64", *TUNE, "--db", "copy.db")
    with serving(db) as http:
        assert set(table_calls(http)) == {16, 32}
        restore(tmp_path / "copy.db", tmp_path / "tilewright.db")
        wait_for(lambda: set(table_calls(http)) == {16, 48, 64})
        wait_for(lambda: "32x64x64" not in http.get("/v1/snapshot?soc=910b3&ranges=false").text)

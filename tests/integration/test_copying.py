"""`db copy` and `db backup`."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from db import (
    Database,
    calibrations,
    imports,
    jobs,
    merging,
    migrations,
    run_trials,
    toolchains,
    usage,
    user_kernels,
)
from db import workloads as stored_workloads
from db.schema import all_tables
from db.usage import Usage
from search_spaces import KERNELS, InputError, Problem, Target, get_soc
from tests.support.processes import ROOT
from tests.support.scripted_device import result
from tilewright.cli import build_app
from tuner import campaigns
from tuner.answers import lookup, open_database, record
from tuner.care.copying import backup, copy
from tuner.care.forgetting import Selection, forget, restore
from tuner.formats.importing import import_files
from tuner.workloads import Entry, Workload

SOC = get_soc("910b3")
TARGET = Target(SOC, KERNELS["catlass.basic"], Problem(256, 512, 1024))
OWN_TO_A_DATABASE = {"answer_clock", "revisions", "workers"}
RELEASED = ROOT / "tests/fixtures/database_0005.db"


def contents(db, *, exact=False):
    """Give every row by table. Unless `exact`, leave out what each database numbers for itself."""
    found = {}
    with db.read() as connection:
        for name, table in all_tables().items():
            local = {"revision", "id" if name == "measurements" else ""}
            columns = [column for column in table.c if exact or column.name not in local]
            if exact or name not in OWN_TO_A_DATABASE:
                found[name] = sorted(map(repr, connection.execute(sa.select(*columns))))
    return found


def measure(db, l1_m, time_us, **fields):
    with db.write() as connection:
        record(connection, [result(TARGET, TARGET.stock() | {"l1_m": l1_m, "l0_m": l1_m}, time_us, **fields)])


def start(db, m):
    return campaigns.start(db, Workload((Entry(Problem(m, 64, 64)),)), SOC)


def run(*line):
    return CliRunner().invoke(build_app(), list(map(str, line)))


@pytest.fixture
def full(tmp_path):
    """A database with a row in each table."""
    with open_database(shutil.copy(RELEASED, tmp_path / "full.db")) as db:
        measure(db, 32, 9, host="病机")
        with db.write() as connection:
            calibrations.save(connection, SOC.name, 0, {}, 3)
            calibrations.save(connection, "Ascend910B4", 0, {}, 0)
            toolchains.pin(connection, SOC, "CANN 8.5.0")
            run_trials.add(connection, "run", "trial")
            user_kernels.save(connection, user_kernels.KernelRow("a.b", '{"from": "a later release"}', ""))
        forget(db, Selection(hosts=["病机"]))
        yield db


def test_every_table_has_a_rule():
    assert merging.RULES.keys() == all_tables().keys()


def test_everything_survives_the_way_to_postgresql_and_back(full, postgres, tmp_path):
    assert [name for name, rows in contents(full).items() if not rows] == []
    with Database(postgres.new_database()) as server:
        copy(full, server)
        backup(server, tmp_path / "back.db")
        with Database(tmp_path / "back.db") as back:
            assert contents(full) == contents(server) == contents(back)
        for source, target in ((full, server), (server, full)):
            before = contents(target, exact=True)
            assert copy(source, target).rows == {}
            assert contents(target, exact=True) == before
        assert start(server, 1) == 2


def test_a_merge_loses_nothing_of_either_side(any_db, tmp_path):
    with Database(tmp_path / "laptop.db") as laptop:
        for db, m, l1_m, time_us in ((any_db, 1, 64, 12), (laptop, 2, 32, 9)):
            measure(db, l1_m, time_us)
            start(db, m)
            with db.write() as connection:
                jobs.assign(connection, 1, [1], f"job-{m}")
                used = {TARGET.problem: Usage(m)}
                stored_workloads.save(connection, SOC, stored_workloads.WorkloadName("llm"), used)
        assert len(copy(laptop, any_db).notes) == 2
        copy(any_db, laptop)
        assert copy(laptop, any_db).rows == copy(any_db, laptop).rows == {}
    assert lookup(any_db, [TARGET]).time_us == 9
    assert [campaigns.problem_keys(any_db, number) for number in (1, 2)] == [["1x64x64"], ["2x64x64"]]
    with any_db.read() as connection:
        assert [(w.name, w.calls) for w in stored_workloads.listed(connection)] == [("llm", 1), ("llm-2", 2)]
        assert usage.of_soc(connection, SOC)[TARGET.problem.key].calls == 3
        assert jobs.wanted(connection) == {"job-1"}


def test_forgetting_and_restoring_travel_with_a_merge(any_db, tmp_path):
    (tmp_path / "in.csv").write_text("soc,kernel,m,n,k,time_us\n910b3,catlass.basic,256,512,1024,9\n")
    with Database(tmp_path / "laptop.db") as laptop:
        for db in (laptop, any_db):
            import_files(db, [tmp_path / "in.csv"])
        for action, source in ((forget, "model"), (restore, "measured")):
            action(laptop, Selection([1]))
            copy(any_db, laptop)
            copy(laptop, any_db)
            assert [lookup(db, [TARGET]).source for db in (laptop, any_db)] == [source] * 2
        with any_db.read() as connection:
            assert len(imports.listed(connection)) == 1


def test_a_forgotten_host_travels_to_a_database_that_imported_its_rows_later(any_db, tmp_path):
    (tmp_path / "in.csv").write_text(
        "soc,kernel,m,n,k,time_us,host\n910b3,catlass.basic,256,512,1024,9,sick\n"
    )
    with Database(tmp_path / "laptop.db") as laptop:
        for db in (laptop, any_db):
            import_files(db, [tmp_path / "in.csv"])
        forget(laptop, Selection(hosts=["sick"]))
        copy(laptop, any_db)
    assert lookup(any_db, [TARGET]).source == "model"


def test_an_older_copy_does_not_bring_back_a_withdrawn_fit(db, tmp_path):
    measure(db, 32, 9, host="sick")
    with db.write() as connection:
        calibrations.save(connection, SOC.name, 0, {}, 1)
    backup(db, tmp_path / "older.db")
    forget(db, Selection(hosts=["sick"]))
    with Database(tmp_path / "older.db") as older:
        copy(older, db)
    assert contents(db)["calibrations"] == [] and lookup(db, [TARGET]).source == "model"


def test_a_copied_fit_still_goes_with_its_measurements(db, tmp_path):
    measure(db, 64, 12)
    with Database(tmp_path / "laptop.db") as laptop:
        measure(laptop, 32, 9, host="sick")
        with laptop.write() as connection:
            calibrations.save(connection, SOC.name, 0, {}, 1)
        copy(laptop, db)
        assert forget(db, Selection(hosts=["sick"])).rows.fits_withdrawn == [SOC.name]
        assert copy(laptop, db).rows == {}


def test_a_merge_names_what_the_target_keeps_of_its_own(db, tmp_path):
    start(db, 1)
    backup(db, tmp_path / "laptop.db")
    with Database(tmp_path / "laptop.db") as laptop:
        campaigns.cancel(laptop, 1)
        for each in (db, laptop):
            with each.write() as connection:
                user_kernels.save(connection, user_kernels.KernelRow("a.b", "{}", each.name))
        kernel, campaign = copy(laptop, db).notes
    assert "Kernel a.b differs" in kernel and "Campaign 1 is cancelled, but not there" in campaign


def test_a_backup_has_all_that_was_committed_when_it_began(any_db, tmp_path):
    measure(any_db, 64, 12)
    before, late = contents(any_db), []

    @sa.event.listens_for(any_db.engine, "before_cursor_execute")
    def write_meanwhile(connection, cursor, statement, *_):
        if "FROM imports" in statement and not late:  # The measurements have been read, and the answers not.
            late.append(True)
            measure(any_db, 32, 9)

    backup(any_db, tmp_path / "backups" / "night.db")
    assert [path.name for path in (tmp_path / "backups").iterdir()] == ["night.db"]
    assert any_db.is_sqlite or late
    with Database(tmp_path / "backups" / "night.db") as restored:
        assert contents(restored) == before


def test_a_backup_before_an_upgrade_stays_as_the_release_wrote_it(tmp_path):
    old = shutil.copy(RELEASED, tmp_path)
    assert run("db", "backup", tmp_path / "backup.db", "--db", old).exit_code == 0
    for path in (old, tmp_path / "backup.db"):
        with closing(sqlite3.connect(path)) as connection:
            assert connection.execute("SELECT * FROM alembic_version").fetchall() == [("0005",)]


def test_a_backup_never_upgrades_postgresql(postgres, tmp_path):
    url = postgres.new_database()
    with Database(url, migrate=False) as old:
        with old.write() as connection:
            migrations.upgrade(connection, "0005")
        error = run("db", "backup", tmp_path / "backup.db", "--db", url).exception
        assert isinstance(error, InputError) and "pg_dump" in str(error)
        with old.read() as connection:
            assert migrations.current_revision(connection) == "0005"
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_and_a_missing_database_is_named(db, tmp_path):
    typo = tmp_path / "typo.db"
    for line, message in (
        (("backup", db.name, "--db", db.name), "exists, and was left as it is"),
        (("copy", "--to", db.name, "--db", db.name), "is the database that is being copied"),
        (("copy", "--to", db.name, "--db", typo), "typo.db does not exist"),
        (("backup", tmp_path / "new.db", "--db", typo), "typo.db does not exist"),
    ):
        error = run("db", *line).exception
        assert isinstance(error, InputError) and message in str(error)
    for line in (
        ("workloads",),
        ("db", "imports"),
        ("toolchains", "--soc=910b3"),
        ("lookup", "64x64x64", "--soc=910b3"),
    ):
        read = run(*line, "--db", typo)
        assert read.exit_code == 0 and "did not exist" in read.stderr and not typo.exists()
    assert "predicted by the model" in read.stdout
    assert "did not exist" not in run("workloads", "--db", db.name).stderr
    assert "did not exist" not in run("campaign", "start", "1x1x1", "--soc=910b3", "--db", f"{typo}2").stderr

import importlib
import pkgutil
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from multiprocessing import get_context

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

import db as db_package
from db import Answer, Database, DatabaseError, Measurement, Status, answers, measurements, migrations, usage
from db.schema import metadata
from search_spaces import InputError, Problem, Target, get_kernel, get_soc
from tests.support.postgres import PASSWORD
from tests.support.scripted_device import store_usage

TARGET = Target(get_soc("910b3"), get_kernel("catlass.basic"), Problem(64, 128, 256, trans_b=True))
PREDICTED = Answer(TARGET, TARGET.stock(), "model", 10.0, 12.0, model="1-a")
MEASURED = Answer(TARGET, TARGET.stock(), "measured", 30.0, None, toolchain="CANN 8.5")


def test_migrations_build_the_declared_schema(any_db):
    for module in pkgutil.iter_modules(db_package.__path__):
        importlib.import_module(f"db.{module.name}")
    with any_db.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert migrations.current_revision(connection) == migrations.revisions()[-1]


def test_a_prediction_never_replaces_a_measurement(any_db):
    for saved, kept in ((PREDICTED, PREDICTED), (MEASURED, MEASURED), (PREDICTED, MEASURED)):
        with any_db.write() as connection:
            answers.save(connection, [saved])
            assert answers.get(connection, TARGET) == kept


def test_a_core_limit_has_its_own_answers(any_db):
    limited = replace(PREDICTED, target=replace(TARGET, soc=get_soc("910b3", 8)))
    with any_db.write() as connection:
        answers.save(connection, [MEASURED, limited])
        assert list(answers.of_soc(connection, get_soc("910b3", 8))) == [limited]
        assert list(answers.of_soc(connection, get_soc("910b3"))) == [MEASURED]


def test_a_measurement_comes_back_whole_and_is_stored_once(any_db):
    good = Measurement(
        TARGET.soc, TARGET.kernel, TARGET.problem, TARGET.stock(), None, 9.5, samples_us=(9.0, 10.0)
    )
    bad = Measurement(
        TARGET.soc, TARGET.kernel, TARGET.problem, None, "cold", None, Status.CRASH, detail="'; --"
    )
    warm = replace(good, l2="warm", fingerprint="other")
    with any_db.write() as connection:
        assert measurements.add(connection, [good, bad, warm]) == 3
        assert measurements.add(connection, [good]) == 0
        assert measurements.of_target(connection, TARGET) == [good, bad]


def test_usage_is_replaced_and_not_doubled(any_db):
    with any_db.write() as connection:
        for _ in range(2):
            store_usage(connection, TARGET.soc, TARGET.problem, usage.Usage(7, 1.5, "MatMulV3"))
        assert usage.of_soc(connection, TARGET.soc) == {TARGET.problem.key: usage.Usage(7, 1.5, "MatMulV3")}


def test_a_failed_transaction_leaves_nothing(any_db):
    with pytest.raises(KeyboardInterrupt), any_db.write() as connection:
        answers.save(connection, [MEASURED])
        raise KeyboardInterrupt
    with any_db.read() as connection:
        assert answers.get(connection, TARGET) is None


def test_sqlite_is_in_wal_mode(db):
    with closing(sqlite3.connect(db.name)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_newer_database_is_refused_untouched(tmp_path):
    path = tmp_path / "future.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('9999')"
        )
    before = path.read_bytes()
    with pytest.raises(DatabaseError, match="newer release"):
        Database(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("revision", ["ae1027a6acf", "0003", "9999"])
def test_another_programs_database_is_refused_untouched(db_url, revision):
    with closing(Database(db_url, migrate=False)) as other:
        with other.write() as connection:
            connection.exec_driver_sql("CREATE TABLE alembic_version (version_num TEXT)")
            connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{revision}')")
            connection.exec_driver_sql("CREATE TABLE customers (name TEXT)")
        with pytest.raises(DatabaseError, match="belongs to another program"):
            Database(db_url)
        assert sorted(inspect(other.engine).get_table_names()) == ["alembic_version", "customers"]


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InputError, match=r"needs 3\.35 or later"):
        Database(tmp_path / "new.db")
    assert list(tmp_path.iterdir()) == []


def test_a_sql_ascii_database_holds_any_text(postgres):
    url = postgres.new_database("ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    text = {"host": "机房", "extra": {"备注": "µs"}}
    timed = Measurement(TARGET.soc, TARGET.kernel, TARGET.problem, TARGET.stock(), None, 9.5, **text)
    with Database(url) as database, database.write() as connection:
        measurements.add(connection, [timed])
        assert measurements.of_target(connection, TARGET) == [timed]


def test_a_frozen_server_does_not_respond(postgres):
    with Database(postgres.new_database()) as database:
        assert database.responds(60)
        with postgres.frozen():
            assert not database.responds(0.2) and not database.responds(0.2)
        assert database.responds(60)


def test_a_session_that_began_read_only_is_not_kept(postgres):
    with Database(postgres.new_database()) as database:
        name = database.url.database
        postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        database.reopen()
        postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        with pytest.raises(DatabaseError, match="read-only"), database.write() as connection:
            answers.save(connection, [MEASURED])
        with database.write() as connection:
            answers.save(connection, [MEASURED])
            assert answers.get(connection, TARGET) == MEASURED


def test_rows_of_a_later_releases_kernel_are_passed_over(db):
    timed = Measurement(TARGET.soc, TARGET.kernel, TARGET.problem, TARGET.stock(), None, 9.5)
    with db.write() as connection:
        answers.save(connection, [MEASURED])
        measurements.add(connection, [timed])
        for table in (answers.answers, measurements.measurements):
            connection.execute(table.update().values(kernel="catlass.future"))
        assert list(answers.of_soc(connection, TARGET.soc)) == []
        assert list(measurements.of_soc(connection, TARGET.soc)) == []


def test_a_path_under_an_unknown_home_gets_a_plain_error():
    with pytest.raises(DatabaseError, match="its folder must exist"):
        Database("~no such user/tilewright.db")


def test_first_users_at_once_migrate_once(db_url):
    script = f"from db import Database; Database({db_url!r}).close()"
    with ProcessPoolExecutor(3, mp_context=get_context("spawn")) as pool:
        assert list(pool.map(exec, [script] * 3)) == [None] * 3
    with Database(db_url) as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM answer_clock").scalar() == 1


def test_errors_keep_the_password_to_themselves(postgres):
    with pytest.raises(DatabaseError, match="does not exist") as caught:
        Database(postgres.url("missing"))
    assert PASSWORD not in str(caught.value)
    assert "\n" not in str(caught.value)

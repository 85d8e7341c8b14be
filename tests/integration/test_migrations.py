"""Upgrades from every revision, on both databases."""

import importlib
import pkgutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, inspect, text

import db as db_package
from db import Database, migrations
from db.schema import metadata
from tuner.campaigns import queues

OLD_ROW = "INSERT INTO usage VALUES ('Ascend910B3', '1x2x3', 7, NULL, 'MatMulV3')"


def differences(database, **options):
    for module in pkgutil.iter_modules(db_package.__path__):
        importlib.import_module(f"db.{module.name}")
    with database.read() as connection:
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)


@pytest.mark.parametrize("revision", migrations.revisions()[:-1])
def test_an_older_database_is_upgraded_and_keeps_its_rows(db_url, revision):
    is_path = "://" not in db_url
    engine = create_engine(f"sqlite:///{db_url}" if is_path else db_url.replace("://", "+psycopg://"))
    with engine.begin() as connection:
        migrations.upgrade(connection, revision)
        connection.execute(text(OLD_ROW))
        assert migrations.current_revision(connection) == revision
    engine.dispose()

    with Database(db_url) as database, database.read() as connection:
        assert migrations.current_revision(connection) == migrations.revisions()[-1]
        assert connection.scalar(text("SELECT calls FROM usage")) == 7
        assert differences(database) == []


def test_the_queues_tables_leave_ours_as_they_are(any_db):
    with any_db.read() as connection:
        ours = set(inspect(connection).get_table_names())
    for _ in range(2):
        queues.migrate(any_db)
    with any_db.read() as connection:
        assert "workflow_status" in inspect(connection).get_table_names(None if any_db.is_sqlite else "dbos")
    assert differences(any_db, include_name=lambda name, kind, _: kind != "table" or name in ours) == []

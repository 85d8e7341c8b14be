"""What all tables share. Each table is declared beside its queries."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from sqlalchemy import JSON, BigInteger, Connection, Integer, MetaData, Table
from sqlalchemy.dialects import postgresql, sqlite

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

# SQLite numbers rows by itself only for a column that is declared INTEGER.
RowId = BigInteger().with_variant(Integer, "sqlite")
NullableJson = JSON(none_as_null=True)


def all_tables() -> Mapping[str, Table]:
    """Give every table by name. A table is declared only once its module has been imported."""
    for module in iter_modules([str(Path(__file__).parent)]):
        import_module(f"db.{module.name}")
    return metadata.tables


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Make an INSERT that takes `on_conflict_do_update` and `on_conflict_do_nothing` on both kinds."""
    return postgresql.insert(table) if connection.dialect.name == "postgresql" else sqlite.insert(table)

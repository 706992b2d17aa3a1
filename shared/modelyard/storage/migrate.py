"""Bring a database to the schema that this release uses."""

from pathlib import Path

from sqlalchemy import Connection, column, func, inspect, select, table
lazy from alembic import command
lazy from alembic.config import Config
lazy from alembic.util import CommandError

from modelyard.base.errors import ConfigError
from modelyard.storage.database import Database
from modelyard.storage.tables import identity

# Named here so that a process whose database is current never imports Alembic.
HEAD = "0003"
MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x6D6F64656C


async def prepare(database: Database) -> str:
    """Migrate if need be, and return the database's id."""
    if await database.read(revision) != HEAD:
        await database.write(_upgrade)
    return await database.read(lambda sql: str(sql.scalar(select(identity.c.database_id))))


def revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    current: str | None = connection.scalar(select(table("alembic_version", column("version_num"))))
    return current


def _upgrade(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        # Replicas that start together take turns; SQLite's write lock does the same.
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise ConfigError(
            f"the database is at revision {revision(connection)}, which this release does not "
            "know; upgrade Modelyard, or give it a database of its own"
        ) from None

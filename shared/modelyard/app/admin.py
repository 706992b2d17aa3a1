"""Tasks that an operator does on one machine, with no running service."""

import asyncio
from contextlib import closing

from modelyard.base.settings import Settings
from modelyard.storage.database import Database, database_url
from modelyard.storage.migrate import HEAD, prepare


def migrate_database(settings: Settings) -> str:
    """Bring the database up to date, and say where it now stands."""
    with closing(Database(database_url(settings))) as database:
        asyncio.run(prepare(database))
        return f"{database.address} is at revision {HEAD}"

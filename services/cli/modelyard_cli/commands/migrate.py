"""TODO."""

lazy import asyncio
lazy from contextlib import closing

import typer

from modelyard.app.config import start_process
lazy from modelyard.storage.database import Database, database_url
lazy from modelyard.storage.migrate import HEAD, prepare


def migrate() -> None:
    """Bring the database up to date. Every other command also does so when it starts."""

    with closing(Database(database_url(start_process().settings))) as database:
        asyncio.run(prepare(database))
        typer.echo(f"{database.address} is at revision {HEAD}")

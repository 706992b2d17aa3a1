"""`modelyard migrate`: bring the database up to date."""

import typer

lazy from modelyard.app.admin import migrate_database
lazy from modelyard.app.config import start_process


def migrate() -> None:
    """Bring the database up to date. Any command that opens it also does so."""
    typer.echo(migrate_database(start_process().settings))

"""Alembic's entry point. `modelyard.storage.migrate` supplies the connection."""

from alembic import context

from modelyard.storage.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()

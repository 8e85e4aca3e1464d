"""Alembic's entry point. `resource_api.tables.migrate` supplies the connection."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()

"""Alembic's entry point. db.database hands it a connection that already holds the schema lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()

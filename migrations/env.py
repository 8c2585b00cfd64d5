"""Run by the store when it opens, on a connection that is already in a write transaction."""

from alembic import context

given = context.config.attributes
context.configure(
    connection=given["connection"], version_table_schema=given.get("schema"), transactional_ddl=True
)
with context.begin_transaction():
    context.run_migrations()

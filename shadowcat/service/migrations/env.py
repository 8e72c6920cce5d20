"""Run by Alembic, inside the transaction that ``Database`` has opened."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="cat_format")
context.run_migrations()

"""Bringing a store's schema up to this version."""

from sqlalchemy import Connection

from memory_server.errors import StoreError
from memory_server.store.schema import HEAD
from memory_server.system.files import shipped


def is_current(version: str | None, location: str) -> bool:
    """Decided without Alembic, which is slow to import. Revisions are numbered in order."""
    if version is not None and not (version.isdigit() and int(version) <= int(HEAD)):
        raise StoreError(
            f"The store at {location} is newer (format {version}) than this program (format {HEAD}). "
            "Upgrade memory-server. The store was not changed."
        )
    return version == HEAD


def migrate(connection: Connection, target: str = HEAD, *, schema: str | None = None) -> None:
    """On PostgreSQL, `schema` keeps Alembic away from the version table of another application."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "schema": schema})
    config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    # The caller commits on the driver. In a transaction that it can see, Alembic commits nothing itself.
    connection.exec_driver_sql("SELECT 1")
    command.upgrade(config, target)

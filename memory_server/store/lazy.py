"""SQLAlchemy and the table definitions, each imported when it is first used.

A hook's routine work needs only hot_statements.py, so it does not pay for these imports. Modules of the store
take the names from here, and use them only inside functions.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["conversation_tables", "past_tables", "sa", "tables"]


class _LazyModule:
    """Stands for a module. Unlike importlib's LazyLoader on Python 3.11, it is safe to use from several threads."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import sqlalchemy as sa

    from memory_server.store import conversation_tables, past_tables, tables
else:
    sa = _LazyModule("sqlalchemy")
    tables = _LazyModule("memory_server.store.tables")
    conversation_tables = _LazyModule("memory_server.store.conversation_tables")
    past_tables = _LazyModule("memory_server.store.past_tables")

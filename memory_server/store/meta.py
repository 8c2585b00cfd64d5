"""Facts about the store itself."""

from __future__ import annotations

from memory_server.store import hot_statements as hot
from memory_server.store.engine import Queries


class Meta(Queries):
    def get(self, key: str) -> str | None:
        """The value stored under this key, if there is one."""
        rows = self._run_hot(hot.META_VALUE, key=key)
        return rows[0][0] if rows else None

    def set(self, key: str, value: str | None) -> None:
        """Store a value under this key. None removes the key."""
        self._run_hot(hot.REMOVE_META, key=key)
        if value is not None:
            self._run_hot(hot.ADD_META, key=key, value=value)

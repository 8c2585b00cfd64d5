"""Facts about the store itself."""

from memory_server.store.engine import Queries
from memory_server.store.schema import meta


class Meta(Queries):
    def get(self, key: str) -> str | None:
        return next(
            (value for (value,) in self._sql("SELECT value FROM meta WHERE key = :key", key=key)), None
        )

    def set(self, key: str, value: str | None) -> None:
        self._execute(meta.delete().where(meta.c.key == key))
        if value is not None:
            self._execute(meta.insert(), {"key": key, "value": value})

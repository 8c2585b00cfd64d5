"""Facts about the store itself."""

from memory_server.store.engine import Part
from memory_server.store.schema import meta


class Meta(Part):
    def get(self, key: str) -> str | None:
        return next(
            (value for (value,) in self._sql("SELECT value FROM meta WHERE key = :key", key=key)), None
        )

    def set(self, key: str, value: str | None) -> None:
        self._run(meta.delete().where(meta.c.key == key))
        if value is not None:
            self._run(meta.insert(), {"key": key, "value": value})

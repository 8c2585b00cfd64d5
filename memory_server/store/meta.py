"""Facts about the store itself."""

from collections.abc import Iterable

from sqlalchemy import select

from memory_server.model import digest
from memory_server.store import schema
from memory_server.store.engine import Part
from memory_server.store.schema import meta


def tombstones(space: str, key: str | None, texts: Iterable[str]) -> list[str]:
    """What marks a purged memory: hashes of its id and of each text that it had."""
    return [digest(space, text.strip()) for text in texts] + ([digest("id", key)] if key else [])


class Meta(Part):
    def get(self, key: str) -> str | None:
        return next(
            (value for (value,) in self._sql("SELECT value FROM meta WHERE key = :key", key=key)), None
        )

    def set(self, key: str, value: str | None) -> None:
        self._run(meta.delete().where(meta.c.key == key))
        if value is not None:
            self._run(meta.insert(), {"key": key, "value": value})

    def bury(self, digests: Iterable[str]) -> None:
        """Keep a hash of what was purged, so that an import does not bring it back."""
        self._insert(schema.tombstones, [{"digest": each} for each in digests])

    def buried(self, digests: Iterable[str] | None = None) -> frozenset[str]:
        query = select(schema.tombstones.c.digest)
        if digests is not None:
            query = query.where(self._among(schema.tombstones.c.digest, digests))
        return frozenset(self._run(query).scalars())

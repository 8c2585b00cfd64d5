"""Facts about the store itself."""

from collections.abc import Iterable

from sqlalchemy import select

from memory_server.store.engine import Part
from memory_server.store.schema import meta, tombstones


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
        self._insert(tombstones, [{"digest": digest} for digest in digests])

    def buried(self, digests: Iterable[str] | None = None) -> frozenset[str]:
        query = select(tombstones.c.digest)
        if digests is not None:
            query = query.where(self._among(tombstones.c.digest, digests))
        return frozenset(self._run(query).scalars())

"""A few stored vectors, to compare a model with."""

from __future__ import annotations

from memory_server.store.engine import Queries
from memory_server.store.lazy import sa, tables
from memory_server.store.schema import (
    BYTES_PER_DIMENSION,
    PASSAGES_PER_MEMORY,
)


class Samples(Queries):
    def latest_passages(self, count: int, width: int) -> list[tuple[int, int, int, bytes]]:
        """The newest passages with a vector of this width, each as its memory's seq, its start, its stop and its vector."""
        c = tables.passages.c
        query = sa.select(c.id // PASSAGES_PER_MEMORY, c.start, c.stop, c.vector)
        query = query.where(sa.func.length(c.vector) == width * BYTES_PER_DIMENSION)
        return [tuple(row) for row in self._execute(query.order_by(c.id.desc()).limit(count))]

"""A few stored vectors, to compare a model with."""

from memory_server.store.engine import Queries
from memory_server.store.schema import PASSAGES_PER_MEMORY


class Samples(Queries):
    def latest_passages(self, count: int, width: int) -> list[tuple[int, int, int, bytes]]:
        """Each with its memory's seq, its start and stop in that memory's body, and its vector."""
        sql = (
            f"SELECT id / {PASSAGES_PER_MEMORY}, start, stop, vector FROM passages "
            "WHERE length(vector) = :size ORDER BY id DESC LIMIT :count"
        )
        return self._sql(sql, size=width * 4, count=count)

"""Hot statements that tell the memories written here from those that an import brought."""

from memory_server.memory import STORED_FIELDS, Memory
from memory_server.store.memories import MemoryTable

# An import gives a memory the source FILE:LINE, and no front end's name has a colon.
_OWN = "origin IS NULL AND coalesce(source, '') NOT LIKE :with_colon"
_MOST_SALIENT = (
    f"SELECT {', '.join(STORED_FIELDS)}, seq FROM memories "
    "WHERE space = :space AND status = 'active' AND kind = :kind AND {} "
    "ORDER BY salience DESC, seq DESC LIMIT :limit"
)
_MOST_SALIENT_OWN = _MOST_SALIENT.format(_OWN)
_MOST_SALIENT_IMPORTED = _MOST_SALIENT.format(f"NOT ({_OWN}) AND (origin IS NULL OR kind = 'decision')")


def is_own(memory: Memory) -> bool:
    """Whether a user or an agent wrote the memory with this product, and no import brought it."""
    return memory.origin is None and ":" not in (memory.source or "")


class BySource(MemoryTable):
    def most_salient_of(self, space: str, kind: str, limit: int, *, own: bool) -> list[Memory]:
        """The most salient active memories of one kind: own ones, or imported ones but for those of rule files."""
        sql = _MOST_SALIENT_OWN if own else _MOST_SALIENT_IMPORTED
        rows = self._run_hot(sql, space=space, kind=kind, limit=limit, with_colon="%:%")
        return [self._memory(row) for row in rows]

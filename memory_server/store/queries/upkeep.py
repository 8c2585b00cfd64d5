"""What upkeep asks of a whole space."""

from collections.abc import Sequence

import sqlalchemy as sa

from memory_server.memory import FROM_FILE, KINDS
from memory_server.store.queries.base import Queries, unindexed
from memory_server.store.schema import COMPARED, EMBEDDED, PASSAGES_PER_MEMORY
from memory_server.store.tables import documents, memories, passages


class UpkeepQueries(Queries):
    def repeated(self, space: str, column: str) -> list[str]:
        """Values of a column that more than one active memory has."""
        value = memories.c[column]
        query = sa.select(value).where(
            memories.c.space == space, memories.c.status == "active", value.is_not(None)
        )
        return self._column(query.group_by(value).having(sa.func.count() > 1))

    def seqs(self, partition: int, *, new: bool) -> list[int]:
        """The seqs of the partition's memories that have vectors. With `new`, only those not yet compared with the rest."""
        stage = documents.c.stage == EMBEDDED if new else documents.c.stage >= EMBEDDED
        return sorted(
            self._column(sa.select(documents.c.seq).where(documents.c.partition == partition, stage))
        )

    def statements(self, seqs: Sequence[int]) -> list[tuple[int, bytes]]:
        """The vector of each memory's first passage."""
        wanted = self._among(passages.c.id, [seq * PASSAGES_PER_MEMORY for seq in seqs])
        rows = self._execute(sa.select(passages.c.id, passages.c.vector).where(wanted)).all()
        return [(key // PASSAGES_PER_MEMORY, vector) for key, vector in rows]

    def mark_compared(self, seqs: Sequence[int]) -> None:
        """Record that upkeep has compared these memories with the rest."""
        chosen = self._among(documents.c.seq, seqs), unindexed(documents.c.stage) == EMBEDDED
        self._execute(documents.update().where(*chosen).values(stage=COMPARED))

    def compare_again(self, ids: Sequence[str]) -> None:
        """Have the next upkeep compare these memories with the rest, as if they were new."""
        theirs = sa.select(memories.c.seq).where(self._among(memories.c.id, ids))
        chosen = documents.c.seq.in_(theirs), unindexed(documents.c.stage) == COMPARED
        self._execute(documents.update().where(*chosen).values(stage=EMBEDDED))

    def weakest(self, spaces: Sequence[str], limit: int) -> set[int]:
        """The seqs of the least recently used and the least salient memories of each kind that fades (see `fading.fades`)."""
        c, found = memories.c, set[int]()
        held_by_file = c.shared.is_not(None) | (
            sa.func.coalesce(c.origin, "").startswith(FROM_FILE) & c.stale.is_(None)
        )
        for kind in set(KINDS) - {"constraint"}:
            query = sa.select(c.seq).where(
                self._among(c.space, spaces), c.status == "active", c.kind == kind, ~c.pinned, ~held_by_file
            )
            for order in (sa.func.coalesce(c.last_used_at, c.fades_from, c.created_at), c.salience):
                found.update(self._execute(query.order_by(order).limit(limit)).scalars())
        return found

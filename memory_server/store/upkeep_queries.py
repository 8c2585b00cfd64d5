"""What upkeep asks of a whole space."""

from collections.abc import Sequence

from sqlalchemy import func, select

from memory_server.memory import FROM_FILE, KINDS, STATUSES
from memory_server.store.engine import Queries
from memory_server.store.schema import COMPARED, EMBEDDED, PASSAGES_PER_MEMORY, documents, memories, passages


class UpkeepQueries(Queries):
    def repeated(self, space: str, column: str) -> list[str]:
        """Values of a column that more than one active memory has."""
        value = memories.c[column]
        query = select(value).where(
            memories.c.space == space, memories.c.status == "active", value.is_not(None)
        )
        return list(self._execute(query.group_by(value).having(func.count() > 1)).scalars())

    def seqs(self, shelf: int, *, new: bool) -> list[int]:
        """Embedded memories: those not yet compared with the rest, or all."""
        stage = documents.c.stage == EMBEDDED if new else documents.c.stage >= EMBEDDED
        return sorted(
            self._execute(select(documents.c.seq).where(documents.c.shelf == shelf, stage)).scalars().all()
        )

    def statements(self, seqs: Sequence[int]) -> list[tuple[int, bytes]]:
        """The vector of each memory's first passage."""
        wanted = self._among(passages.c.id, [seq * PASSAGES_PER_MEMORY for seq in seqs])
        rows = self._execute(select(passages.c.id, passages.c.vector).where(wanted)).all()
        return [(key // PASSAGES_PER_MEMORY, vector) for key, vector in rows]

    def mark_compared(self, seqs: Sequence[int]) -> None:
        chosen = self._among(documents.c.seq, seqs), documents.c.stage + 0 == EMBEDDED
        self._execute(documents.update().where(*chosen).values(stage=COMPARED))

    def compare_again(self, ids: Sequence[str]) -> None:
        """Have the next upkeep compare these memories with the rest, as if they were new."""
        theirs = select(memories.c.seq).where(self._among(memories.c.id, ids))
        chosen = documents.c.seq.in_(theirs), documents.c.stage + 0 == COMPARED
        self._execute(documents.update().where(*chosen).values(stage=EMBEDDED))

    def by_day(self, spaces: Sequence[str]) -> list[dict[str, int]]:
        """How many memories were created, and how many retired, on each day."""
        ours, counts = self._among(memories.c.space, spaces), []
        for column, statuses in ((memories.c.created_at, STATUSES), (memories.c.updated_at, STATUSES[1:])):
            day = func.substr(column, 1, 10).label("day")
            query = select(day, func.count()).where(ours, memories.c.status.in_(statuses)).group_by("day")
            counts.append({row[0]: row[1] for row in self._execute(query)})
        return counts

    def weakest(self, spaces: Sequence[str], limit: int) -> set[int]:
        """Of each kind that fades, the least used and the least salient. See also `fading.fades`."""
        c, found = memories.c, set[int]()
        held_by_file = c.shared.is_not(None) | (
            func.coalesce(c.origin, "").startswith(FROM_FILE) & c.stale.is_(None)
        )
        for kind in set(KINDS) - {"constraint"}:
            query = select(c.seq).where(
                self._among(c.space, spaces), c.status == "active", c.kind == kind, ~c.pinned, ~held_by_file
            )
            for order in (func.coalesce(c.last_used_at, c.fades_from, c.created_at), c.salience):
                found.update(self._execute(query.order_by(order).limit(limit)).scalars())
        return found

"""What upkeep asks of a whole space."""

from collections.abc import Sequence

from sqlalchemy import func, select

from memory_server.store.engine import Part
from memory_server.store.schema import COMPARED, EMBEDDED, PASSAGES_PER_MEMORY, documents, memories, passages


class Sweep(Part):
    def repeated(self, space: str, column: str) -> list[str]:
        """Values of a column that more than one active memory has."""
        value = memories.c[column]
        query = select(value).where(
            memories.c.space == space, memories.c.status == "active", value.is_not(None)
        )
        return list(self._run(query.group_by(value).having(func.count() > 1)).scalars())

    def seqs(self, shelf: int, *, new: bool) -> list[int]:
        """Embedded memories: those not yet compared with the rest, or all."""
        stage = documents.c.stage == EMBEDDED if new else documents.c.stage >= EMBEDDED
        return sorted(
            self._run(select(documents.c.seq).where(documents.c.shelf == shelf, stage)).scalars().all()
        )

    def statements(self, seqs: Sequence[int]) -> list[tuple[int, bytes]]:
        """The vector of each memory's first passage."""
        wanted = self._among(passages.c.id, [seq * PASSAGES_PER_MEMORY for seq in seqs])
        rows = self._run(select(passages.c.id, passages.c.vector).where(wanted)).all()
        return [(key // PASSAGES_PER_MEMORY, vector) for key, vector in rows]

    def mark_compared(self, seqs: Sequence[int]) -> None:
        chosen = self._among(documents.c.seq, seqs), documents.c.stage + 0 == EMBEDDED
        self._run(documents.update().where(*chosen).values(stage=COMPARED))

"""Reading the search indexes. This finds candidates; core/ranking.py orders them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select

from memory_server.store.engine import Queries
from memory_server.store.index import sign_bits, token
from memory_server.store.schema import PASSAGES_PER_MEMORY, documents

_COMMON = 500
_MAX_CACHED = 20_000
_PASSAGE = f"id / {PASSAGES_PER_MEMORY}, start, stop, vector"
_OF_MEMORIES = (
    f"FROM documents JOIN passages ON id BETWEEN seq * {PASSAGES_PER_MEMORY} AND (seq + 1) * {PASSAGES_PER_MEMORY} - 1 "
    "WHERE seq IN :seqs"
)


@dataclass(frozen=True)
class Shelf:
    id: int
    space: str
    retired: bool
    documents: int
    length: int


#: The memory's seq, the span and the vector.
PassageRow = tuple[int, int, int, bytes]


class Search(Queries):
    def shelves(self, spaces: Sequence[str] | None = None) -> list[Shelf]:
        sql = "SELECT id, space, retired, documents, length FROM shelves WHERE documents > 0"
        rows = self._sql(sql if spaces is None else f"{sql} AND space IN :spaces", spaces=list(spaces or ()))
        return [Shelf(*row) for row in rows]

    def frequencies(self, on: Sequence[Shelf], terms: Sequence[str]) -> Counter[str]:
        """How many documents hold each term. A common term's count serves until the shelf changes by 5%."""
        counts: Counter[str] = Counter()
        cache, asked = self._engine.common_terms, {}
        for shelf in on:
            for term in terms:
                count, size = cache.get(token(shelf.id, term), (0, 0))
                if abs(shelf.documents - size) < size / 20:
                    counts[term] += count
                else:
                    asked[token(shelf.id, term)] = term, shelf.documents
        found = self._engine.count_keywords(self._connection, list(asked)) if asked else {}
        for key, count in found.items():
            counts[asked[key][0]] += count
            if count >= _COMMON and (key in cache or len(cache) < _MAX_CACHED):
                cache[key] = count, asked[key][1]
        return counts

    def matching(
        self, on: Sequence[Shelf], weights: Mapping[str, float], limit: int, within: Sequence[int] | None
    ) -> list[int]:
        tokens = {token(shelf.id, term): weight for shelf in on for term, weight in weights.items()}
        return self._engine.match_keywords(self._connection, tokens, limit, within) if tokens else []

    def nearest(
        self, shelf: Shelf, vector: bytes, limit: int, within: Sequence[int] | None
    ) -> list[PassageRow]:
        """Passages whose signs agree most with the vector's. The caller scores them exactly."""
        if within is not None:
            within = [key for (key,) in self._sql(f"SELECT id {_OF_MEMORIES}", seqs=list(within))]
        ids = self._engine.nearest_bits(self._connection, shelf.id, sign_bits(vector), limit, within)
        return self._sql(f"SELECT {_PASSAGE} FROM passages WHERE id IN :ids", ids=ids)

    def passages(self, seqs: Sequence[int]) -> list[PassageRow]:
        return self._sql(f"SELECT {_PASSAGE} {_OF_MEMORIES}", seqs=list(seqs)) if seqs else []

    def documents(self, seqs: Sequence[int]) -> list[tuple[int, int, str]]:
        """Seq, length, and the terms, each with a space of its own on both sides."""
        return self._sql("SELECT seq, length, terms FROM documents WHERE seq IN :seqs", seqs=list(seqs))

    def starting(self, on: Sequence[Shelf], prefix: str, limit: int) -> list[int]:
        """Documents with a term that starts so. This scans, so it is for a person typing and no one else."""
        begins = documents.c.terms.contains(f" {prefix}", autoescape=True)
        query = select(documents.c.seq).where(
            self._among(documents.c.shelf, [shelf.id for shelf in on]), begins
        )
        return list(self._execute(query.limit(limit)).scalars())

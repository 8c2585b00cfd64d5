"""Reading the search indexes. This finds candidates; core/ranking.py orders them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select

from memory_server.store.engine import Part
from memory_server.store.index import passages_of, sign_bits, token
from memory_server.store.schema import PASSAGES_PER_MEMORY, documents, passages, shelves

_COMMON = 500
_MAX_CACHED = 20_000
_PASSAGES = select(passages.c.id, passages.c.start, passages.c.stop, passages.c.vector)


@dataclass(frozen=True)
class Shelf:
    id: int
    space: str
    retired: bool
    documents: int
    length: int


#: The memory's seq, the span and the vector.
PassageRow = tuple[int, int, int, bytes]


class Search(Part):
    def shelves(self, spaces: Sequence[str] | None = None) -> list[Shelf]:
        query = select(shelves).where(shelves.c.documents > 0)
        if spaces is not None:
            query = query.where(self._among(shelves.c.space, spaces))
        return [Shelf(*row) for row in self._run(query)]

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
            theirs = select(passages.c.id).join(documents, passages_of(documents.c.seq))
            within = self._run(theirs.where(self._among(documents.c.seq, within))).scalars().all()
        ids = self._engine.nearest_bits(self._connection, shelf.id, sign_bits(vector), limit, within)
        rows = self._run(_PASSAGES.where(self._among(passages.c.id, ids))).all()
        return [(key // PASSAGES_PER_MEMORY, start, stop, data) for key, start, stop, data in rows]

    def passages(self, seqs: Sequence[int]) -> list[PassageRow]:
        query = _PASSAGES.join(documents, passages_of(documents.c.seq))
        rows = self._run(query.where(self._among(documents.c.seq, seqs))).all() if seqs else []
        return [(key // PASSAGES_PER_MEMORY, start, stop, data) for key, start, stop, data in rows]

    def documents(self, seqs: Sequence[int]) -> list[tuple[int, int, str]]:
        """Seq, length, and the terms, each with a space of its own on both sides."""
        query = select(documents.c.seq, documents.c.length, documents.c.terms)
        return [(a, b, c) for a, b, c in self._run(query.where(self._among(documents.c.seq, seqs))).all()]

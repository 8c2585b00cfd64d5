"""Keeping the search indexes in step with the memories.

Each space has two shelves, one for active memories and one for retired ones, and both indexes are
partitioned by shelf. So a search never pays for another project or for what was forgotten.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, func, select

from memory_server.errors import ModelMismatch
from memory_server.memory import Memory
from memory_server.store.engine import Queries
from memory_server.store.meta import Meta
from memory_server.store.rows import COLUMNS, from_row, space_of
from memory_server.store.schema import (
    EMBEDDED,
    PASSAGES_PER_MEMORY,
    UNEMBEDDED,
    documents,
    labels,
    memories,
    passages,
    shelves,
)
from memory_server.text.terms import terms

_PAGE = 1000


@dataclass(frozen=True)
class Passage:
    start: int
    stop: int
    #: float32
    vector: bytes


def token(shelf: int, term: str) -> str:
    return f"{shelf}:{term}"


def sign_bits(vector: bytes) -> bytes:
    import numpy as np

    return np.packbits(np.frombuffer(vector, dtype=np.float32) > 0).tobytes()


def passages_of(seq: Any) -> ColumnElement[bool]:
    return passages.c.id.between(seq * PASSAGES_PER_MEMORY, (seq + 1) * PASSAGES_PER_MEMORY - 1)


def _searchable(memory: Memory) -> str:
    guards = memory.forbid_commands + memory.forbid_paths + memory.forbid_content
    return "\n".join([memory.body, *memory.tags, *memory.paths, *guards])


def _labels(memory: Memory) -> list[tuple[str, str]]:
    return [("tag", tag.casefold()) for tag in memory.tags] + [("path", path) for path in memory.paths]


class Index(Queries):
    def _place(self, memory: Memory) -> tuple[str, bool]:
        return space_of(self._engine, memory), memory.status != "active"

    def _shelf(self, space: str, retired: bool) -> int:
        sql, place = (
            "SELECT id FROM shelves WHERE space = :space AND retired = :retired",
            {"space": space, "retired": retired},
        )
        while not (found := self._sql(sql, **place)):
            self._insert(shelves, [place | {"documents": 0, "length": 0}])
        return int(found[0][0])

    def _count(self, rows: Sequence[Mapping[Any, Any]], sign: int) -> None:
        for shelf, count in sorted(Counter(row["shelf"] for row in rows).items()):
            length = sum(row["length"] for row in rows if row["shelf"] == shelf)
            sql = "UPDATE shelves SET documents = documents + :more, length = length + :longer WHERE id = :shelf"
            self._sql(sql, shelf=shelf, more=sign * count, longer=sign * length)

    def add(self, new: Mapping[int, Memory]) -> None:
        shelf_at = {place: self._shelf(*place) for place in sorted({self._place(m) for m in new.values()})}
        rows, keywords, labelled = [], [], []
        for seq, memory in new.items():
            place, found = self._place(memory), terms(_searchable(memory))
            row = {"seq": seq, "shelf": shelf_at[place], "length": len(found), "stage": UNEMBEDDED}
            rows.append(row | {"terms": f" {'  '.join(found)} "})
            keywords.append((seq, [token(shelf_at[place], term) for term in found]))
            labelled += [{"space": place[0], "kind": k, "value": v, "seq": seq} for k, v in _labels(memory)]
        self._insert(documents, rows)
        self._insert(labels, labelled)
        self._engine.add_keywords(self._connection, keywords)
        self._count(rows, 1)

    def _indexed(self, memory: Memory) -> tuple[object, ...]:
        """All of a memory that the indexes depend on."""
        return _searchable(memory), memory.body, _labels(memory), memory.kind, self._place(memory)

    def update(self, seq: int, old: Memory, new: Memory) -> None:
        if old.damage or self._indexed(old) != self._indexed(new):
            kept = self.passages(seq) if old.body == new.body else []
            self.remove([seq])
            self.add({seq: new})
            if kept:
                self._store_vectors({seq: kept})

    def remove(self, seqs: Sequence[int]) -> None:
        if not seqs:
            return
        theirs = select(passages.c.id).join(documents, passages_of(documents.c.seq))
        if ids := self._execute(theirs.where(self._among(documents.c.seq, seqs))).scalars().all():
            self._engine.remove_bits(self._connection, ids)
            self._execute(passages.delete().where(self._among(passages.c.id, ids)))
        gone = documents.delete().where(self._among(documents.c.seq, seqs))
        self._count(self._execute(gone.returning(documents.c.shelf, documents.c.length)).mappings().all(), -1)
        self._execute(labels.delete().where(self._among(labels.c.seq, seqs)))
        self._engine.remove_keywords(self._connection, seqs)

    # Vectors.

    @property
    def model(self) -> str | None:
        return Meta(self._engine, self._connection).get("model")

    def passages(self, seq: int) -> list[Passage]:
        query = select(passages.c.start, passages.c.stop, passages.c.vector).where(passages_of(seq))
        return [Passage(*row) for row in self._execute(query.order_by(passages.c.id))]

    def adopt_model(self, model: str, width: int) -> None:
        """The first vector decides the store's model."""
        if self.model is None:
            self._engine.take_turn(self._connection, "model")
            if self.model is None:
                self.use_model(model, width)

    def use_model(self, model: str, width: int) -> None:
        """Start the vector index afresh. Vectors of two models must never meet."""
        meta = Meta(self._engine, self._connection)
        meta.set("model", model)
        meta.set("width", str(width))
        self._execute(passages.delete())
        self._execute(documents.update().where(documents.c.stage != UNEMBEDDED).values(stage=UNEMBEDDED))
        self._engine.reset_bits(self._connection, width)

    def set_vectors(self, model: str, vectors: Mapping[str, list[Passage]]) -> None:
        """Give vectors to those of the memories, by id, that still lack them."""
        if (stored := self.model) != model:
            raise ModelMismatch(stored or "no model", model)
        sql = f"SELECT id, seq FROM memories JOIN documents USING (seq) WHERE id IN :ids AND stage + 0 = {UNEMBEDDED}"
        self._store_vectors({seq: vectors[key] for key, seq in self._sql(sql, ids=list(vectors))})

    def _store_vectors(self, vectors: Mapping[int, list[Passage]]) -> None:
        staged = f"UPDATE documents SET stage = {EMBEDDED} WHERE seq IN :seqs RETURNING seq, shelf"
        rows, bits = [], []
        for seq, shelf in self._sql(staged, seqs=list(vectors)):
            for key, passage in enumerate(vectors[seq][:PASSAGES_PER_MEMORY], seq * PASSAGES_PER_MEMORY):
                rows.append({"id": key, **vars(passage)})
                bits.append((key, shelf, sign_bits(passage.vector)))
        if rows:
            self._insert(passages, rows)
            self._engine.add_bits(self._connection, bits)

    def _unembedded(self, column: str, spaces: Sequence[str] | None, limit: int) -> list[int]:
        theirs = "SELECT id FROM shelves" + ("" if spaces is None else " WHERE space IN :spaces")
        sql = (
            f"SELECT {column} FROM documents WHERE shelf IN ({theirs}) AND stage = {UNEMBEDDED} LIMIT :limit"
        )
        return [value for (value,) in self._sql(sql, spaces=list(spaces or ()), limit=limit)]

    def unembedded(self, spaces: Sequence[str] | None, limit: int) -> list[int]:
        return self._unembedded("seq", spaces, limit)

    def count_unembedded(self, spaces: Sequence[str] | None = None) -> int:
        return self._unembedded("count(*)", spaces, 1)[0]

    # Repair.

    def _pages(self, key: ColumnElement[Any], *columns: ColumnElement[Any]) -> Iterator[Sequence[Any]]:
        last = -1
        while page := self._execute(select(*columns, key).where(key > last).order_by(key).limit(_PAGE)).all():
            yield page
            last = page[-1][-1]

    def problems(self) -> list[str]:
        joined = memories.outerjoin(documents, documents.c.seq == memories.c.seq)
        joined = joined.outerjoin(shelves, shelves.c.id == documents.c.shelf)
        misplaced = shelves.c.id.is_(None) | (shelves.c.space != memories.c.space)
        misplaced |= shelves.c.retired == (memories.c.status == "active")
        has_vector = select(passages.c.id).where(passages_of(documents.c.seq)).exists()
        on_shelf = select(func.count()).where(documents.c.shelf == shelves.c.id).scalar_subquery()
        width = int(Meta(self._engine, self._connection).get("width") or 0)
        counts = {
            "memories are not indexed where they belong": (joined, misplaced),
            "index entries have no memory": (documents, documents.c.seq.not_in(select(memories.c.seq))),
            "memories lost their vectors": (documents, (documents.c.stage != UNEMBEDDED) & ~has_vector),
            "vectors have no memory or a wrong size": (passages, self._bad_passage(width)),
            "shelves are miscounted": (shelves, shelves.c.documents != on_shelf),
        }
        found = [
            f"{fault}: {count}"
            for fault, (source, condition) in counts.items()
            if (count := self._execute(select(func.count()).select_from(source).where(condition)).scalar())
        ]
        pairs = {"keyword": ("SELECT seq FROM documents", self._engine.keyword_entries)}
        if width:
            shelved = f"SELECT id, shelf FROM passages JOIN documents ON seq = id / {PASSAGES_PER_MEMORY}"
            pairs["vector"] = shelved, self._engine.bit_entries
        for name, (wanted, held) in pairs.items():
            for first, second, fault in ((wanted, held, "lacks"), (held, wanted, "has stray")):
                if count := self._sql(f"SELECT count(*) FROM ({first} EXCEPT {second}) AS rest")[0][0]:
                    found.append(f"the {name} index {fault} entries: {count}")
        if count := self._count_mislabelled():
            found.append(f"memories are indexed under other tags or paths than they have: {count}")
        return found + self._engine.check(self._connection)

    def _count_mislabelled(self) -> int:
        held, wrong = defaultdict(set), 0
        for row in self._execute(select(labels)):
            held[row.seq].add((row.space, row.kind, row.value))
        labelled = memories.c.tags.is_not(None) | memories.c.paths.is_not(None)
        query = select(*COLUMNS, memories.c.seq).where(labelled).execution_options(yield_per=_PAGE)
        for row in self._execute(query):
            memory = from_row(row)
            wanted = {(self._place(memory)[0], *label) for label in _labels(memory)}
            wrong += held.pop(row[-1], set()) != wanted and not memory.damage
        return wrong + len(held)

    def _bad_passage(self, width: int) -> ColumnElement[bool]:
        owner = select(memories.c.seq).where(memories.c.seq == passages.c.id // PASSAGES_PER_MEMORY)
        return ~owner.exists() | (func.length(passages.c.vector) != width * 4)

    def rebuild(self) -> None:
        """Make both indexes again from the memories and the stored vectors."""
        for table in (documents, labels, shelves):
            self._execute(table.delete())
        self._engine.reset_keywords(self._connection)
        self._engine.common_terms.clear()
        for page in self._pages(memories.c.seq, *COLUMNS):
            self.add({row[-1]: from_row(row) for row in page})
        self._rebuild_bits()
        has_vector = select(passages.c.id).where(passages_of(documents.c.seq)).exists()
        self._execute(documents.update().where(has_vector).values(stage=EMBEDDED))

    def compact(self) -> None:
        if self._engine.keeps_deleted_bits:
            self._rebuild_bits()

    def _rebuild_bits(self) -> None:
        width = int(Meta(self._engine, self._connection).get("width") or 0)
        self._execute(passages.delete().where(self._bad_passage(width)))
        self._engine.reset_bits(self._connection, width)
        owner = select(documents.c.shelf).where(documents.c.seq == passages.c.id // PASSAGES_PER_MEMORY)
        for page in self._pages(passages.c.id, passages.c.vector, owner.scalar_subquery()):
            rows = [(key, shelf, sign_bits(vector)) for vector, shelf, key in page if shelf is not None]
            self._engine.add_bits(self._connection, rows)

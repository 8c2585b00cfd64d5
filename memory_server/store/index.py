"""Keeping the search indexes in step with the memories.

Each space has two shelves, one for active memories and one for retired ones, and both indexes are
partitioned by shelf. So a search never pays for another project or for what was forgotten.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memory_server.errors import ModelMismatch
from memory_server.memory import Memory
from memory_server.store import hot_statements as hot
from memory_server.store.engine import ROWS_PER_FETCH, Queries
from memory_server.store.lazy import sa, tables
from memory_server.store.meta import Meta
from memory_server.store.rows import from_row, memory_columns, space_of
from memory_server.store.schema import (
    BYTES_PER_DIMENSION,
    EMBEDDED,
    PASSAGES_PER_MEMORY,
    UNEMBEDDED,
)
from memory_server.text.terms import terms


@dataclass(frozen=True)
class Passage:
    """A span of a memory's body, and its vector."""

    start: int
    stop: int
    #: float32
    vector: bytes


def token(shelf: int, term: str) -> str:
    """A term as the keyword index holds it, prefixed with its shelf."""
    return f"{shelf}:{term}"


def sign_bits(vector: bytes) -> bytes:
    """One bit for each dimension of the vector, which is set where the value is positive."""
    import numpy as np

    return np.packbits(np.frombuffer(vector, dtype=np.float32) > 0).tobytes()


def passages_of(seq: Any) -> sa.ColumnElement[bool]:
    """The condition that a passage belongs to the memory with this seq, which may be a number or a column."""
    return tables.passages.c.id.between(seq * PASSAGES_PER_MEMORY, (seq + 1) * PASSAGES_PER_MEMORY - 1)


def _searchable(memory: Memory) -> str:
    guards = memory.forbid_commands + memory.forbid_paths + memory.forbid_content
    return "\n".join([memory.body, *memory.tags, *memory.paths, *guards])


def _labels(memory: Memory) -> list[tuple[str, str]]:
    return [("tag", tag.casefold()) for tag in memory.tags] + [("path", path) for path in memory.paths]


class Index(Queries):
    def _place(self, memory: Memory) -> tuple[str, bool]:
        return space_of(self._engine, memory), memory.status != "active"

    def _shelf(self, space: str, retired: bool) -> int:
        def build() -> sa.Executable:
            c = tables.shelves.c
            return sa.select(c.id).where(
                c.space == sa.bindparam("space"), c.retired == sa.bindparam("retired")
            )

        query, place = self._prepared("shelf", build), {"space": space, "retired": retired}
        while (found := self._execute(query, place).scalar()) is None:
            self._insert_or_skip(tables.shelves, [place | {"documents": 0, "length": 0}])
        return int(found)

    def _count(self, rows: Sequence[Mapping[Any, Any]], sign: int) -> None:
        """Add these documents to the totals of their shelves, or with a `sign` of -1 take them off."""

        def build() -> sa.Executable:
            c = tables.shelves.c
            totals = {
                "documents": c.documents + sa.bindparam("more"),
                "length": c.length + sa.bindparam("longer"),
            }
            return tables.shelves.update().where(c.id == sa.bindparam("shelf")).values(totals)

        for shelf, count in sorted(Counter(row["shelf"] for row in rows).items()):
            length = sum(row["length"] for row in rows if row["shelf"] == shelf)
            change = {"shelf": shelf, "more": sign * count, "longer": sign * length}
            self._execute(self._prepared("count on shelf", build), change)

    def add(self, new: Mapping[int, Memory]) -> None:
        """Index the keywords, tags and paths of new memories, given by seq. Their vectors come later."""
        shelf_at = {place: self._shelf(*place) for place in sorted({self._place(m) for m in new.values()})}
        rows, keywords, labelled = [], [], []
        for seq, memory in new.items():
            place, found = self._place(memory), terms(_searchable(memory))
            row = {"seq": seq, "shelf": shelf_at[place], "length": len(found), "stage": UNEMBEDDED}
            rows.append(row | {"terms": f" {'  '.join(found)} "})
            keywords.append((seq, [token(shelf_at[place], term) for term in found]))
            labelled += [{"space": place[0], "kind": k, "value": v, "seq": seq} for k, v in _labels(memory)]
        self._insert(tables.documents, rows)
        self._insert(tables.labels, labelled)
        self._engine.add_keywords(self._connection, keywords)
        self._count(rows, 1)

    def _indexed(self, memory: Memory) -> tuple[object, ...]:
        """All of a memory that the indexes depend on."""
        return _searchable(memory), memory.body, _labels(memory), memory.kind, self._place(memory)

    def update(self, seq: int, old: Memory, new: Memory) -> None:
        """Index a changed memory again if it needs that. It keeps its vectors if its body is the same."""
        if old.damage or self._indexed(old) != self._indexed(new):
            kept = self.passages(seq) if old.body == new.body else []
            self.remove([seq])
            self.add({seq: new})
            if kept:
                self._store_vectors({seq: kept})

    def remove(self, seqs: Sequence[int]) -> None:
        """Take these memories out of every index, and delete their vectors."""
        if not seqs:
            return
        theirs = sa.select(tables.passages.c.id).join(tables.documents, passages_of(tables.documents.c.seq))
        if ids := self._execute(theirs.where(self._among(tables.documents.c.seq, seqs))).scalars().all():
            self._engine.remove_bits(self._connection, ids)
            self._execute(tables.passages.delete().where(self._among(tables.passages.c.id, ids)))
        gone = tables.documents.delete().where(self._among(tables.documents.c.seq, seqs))
        self._count(
            self._execute(gone.returning(tables.documents.c.shelf, tables.documents.c.length))
            .mappings()
            .all(),
            -1,
        )
        self._execute(tables.labels.delete().where(self._among(tables.labels.c.seq, seqs)))
        self._engine.remove_keywords(self._connection, seqs)

    # Vectors.

    @property
    def model(self) -> str | None:
        """The name of the model that made the stored vectors, or None before the first vector."""
        return Meta(self._engine, self._connection).get("model")

    def passages(self, seq: int) -> list[Passage]:
        """The passages of one memory, in order."""
        query = sa.select(tables.passages.c.start, tables.passages.c.stop, tables.passages.c.vector).where(
            passages_of(seq)
        )
        return [Passage(*row) for row in self._execute(query.order_by(tables.passages.c.id))]

    def adopt_model(self, model: str, width: int) -> None:
        """Make this the store's model, unless it has one."""
        if self.model is None:
            self._engine.take_turn(self._connection, "model")
            if self.model is None:
                self.use_model(model, width)

    def use_model(self, model: str, width: int) -> None:
        """Start the vector index afresh. Vectors of two models must never meet."""
        meta = Meta(self._engine, self._connection)
        meta.set("model", model)
        meta.set("width", str(width))
        self._execute(tables.passages.delete())
        self._execute(
            tables.documents.update().where(tables.documents.c.stage != UNEMBEDDED).values(stage=UNEMBEDDED)
        )
        self._engine.reset_bits(self._connection, width)

    def set_vectors(self, model: str, vectors: Mapping[str, list[Passage]]) -> None:
        """Give vectors to those of the memories, by id, that still lack them."""

        def build() -> sa.Executable:
            c, documents = tables.memories.c, tables.documents
            query = sa.select(c.id, c.seq).join(documents, documents.c.seq == c.seq)
            # Adding zero keeps the planner off the index of stages.
            return query.where(self._engine.among_parameter(c.id, "ids"), documents.c.stage + 0 == UNEMBEDDED)

        if (stored := self.model) != model:
            raise ModelMismatch(stored or "no model", model)
        lacking = self._execute(self._prepared("lacking vectors", build), {"ids": list(vectors)}).all()
        self._store_vectors({seq: vectors[key] for key, seq in lacking})

    def _store_vectors(self, vectors: Mapping[int, list[Passage]]) -> None:
        def build() -> sa.Executable:
            c = tables.documents.c
            chosen = tables.documents.update().where(self._engine.among_parameter(c.seq, "seqs"))
            return chosen.values(stage=EMBEDDED).returning(c.seq, c.shelf)

        rows, bits = [], []
        for seq, shelf in self._execute(
            self._prepared("mark embedded", build), {"seqs": list(vectors)}
        ).all():
            for key, passage in enumerate(vectors[seq][:PASSAGES_PER_MEMORY], seq * PASSAGES_PER_MEMORY):
                rows.append({"id": key, **vars(passage)})
                bits.append((key, shelf, sign_bits(passage.vector)))
        if rows:
            self._insert(tables.passages, rows)
            self._engine.add_bits(self._connection, bits)

    def _unembedded(self, column: str, spaces: Sequence[str] | None, limit: int) -> list[int]:
        sql = hot.unembedded(column, every_space=spaces is None)
        return [value for (value,) in self._run_hot(sql, spaces=list(spaces or ()), limit=limit)]

    def unembedded(self, spaces: Sequence[str] | None, limit: int) -> list[int]:
        """The seqs of memories that lack vectors, in these spaces or with None in all."""
        return self._unembedded("seq", spaces, limit)

    def count_unembedded(self, spaces: Sequence[str] | None = None) -> int:
        """How many memories lack vectors, in these spaces or by default in all."""
        return self._unembedded("count(*)", spaces, 1)[0]

    # Repair.

    def _pages(self, key: sa.ColumnElement[Any], *columns: sa.ColumnElement[Any]) -> Iterator[Sequence[Any]]:
        last = -1
        while page := self._execute(
            sa.select(*columns, key).where(key > last).order_by(key).limit(ROWS_PER_FETCH)
        ).all():
            yield page
            last = page[-1][-1]

    def problems(self) -> list[str]:
        """A line for each way in which the indexes disagree with the memories, or the database is damaged."""
        joined = tables.memories.outerjoin(tables.documents, tables.documents.c.seq == tables.memories.c.seq)
        joined = joined.outerjoin(tables.shelves, tables.shelves.c.id == tables.documents.c.shelf)
        misplaced = tables.shelves.c.id.is_(None) | (tables.shelves.c.space != tables.memories.c.space)
        misplaced |= tables.shelves.c.retired == (tables.memories.c.status == "active")
        has_vector = sa.select(tables.passages.c.id).where(passages_of(tables.documents.c.seq)).exists()
        on_shelf = (
            sa.select(sa.func.count())
            .where(tables.documents.c.shelf == tables.shelves.c.id)
            .scalar_subquery()
        )
        width = int(Meta(self._engine, self._connection).get("width") or 0)
        counts = {
            "memories are not indexed where they belong": (joined, misplaced),
            "index entries have no memory": (
                tables.documents,
                tables.documents.c.seq.not_in(sa.select(tables.memories.c.seq)),
            ),
            "memories lost their vectors": (
                tables.documents,
                (tables.documents.c.stage != UNEMBEDDED) & ~has_vector,
            ),
            "vectors have no memory or a wrong size": (tables.passages, self._bad_passage(width)),
            "shelves are miscounted": (tables.shelves, tables.shelves.c.documents != on_shelf),
        }
        found = [
            f"{fault}: {count}"
            for fault, (source, condition) in counts.items()
            if (
                count := self._execute(
                    sa.select(sa.func.count()).select_from(source).where(condition)
                ).scalar()
            )
        ]
        keywords = sa.table("keywords", sa.column(self._engine.keyword_key))
        found += self._mismatches("keyword", sa.select(tables.documents.c.seq), sa.select(keywords))
        if width:
            bits = sa.table("bits", sa.column(self._engine.bit_key), sa.column("shelf"))
            owned = tables.documents.c.seq == tables.passages.c.id // PASSAGES_PER_MEMORY
            shelved = sa.select(tables.passages.c.id, tables.documents.c.shelf).join(tables.documents, owned)
            found += self._mismatches("vector", shelved, sa.select(bits))
        if count := self._count_mislabelled():
            found.append(f"memories are indexed under other tags or paths than they have: {count}")
        return found + self._engine.check(self._connection)

    def _mismatches(
        self, index: str, wanted: sa.Select[*tuple[Any, ...]], held: sa.Select[*tuple[Any, ...]]
    ) -> Iterator[str]:
        for difference, fault in ((wanted.except_(held), "lacks"), (held.except_(wanted), "has stray")):
            if count := self._execute(sa.select(sa.func.count()).select_from(difference.subquery())).scalar():
                yield f"the {index} index {fault} entries: {count}"

    def _count_mislabelled(self) -> int:
        held, wrong = defaultdict(set), 0
        for row in self._execute(sa.select(tables.labels)):
            held[row.seq].add((row.space, row.kind, row.value))
        labelled = tables.memories.c.tags.is_not(None) | tables.memories.c.paths.is_not(None)
        query = (
            sa.select(*memory_columns(), tables.memories.c.seq)
            .where(labelled)
            .execution_options(yield_per=ROWS_PER_FETCH)
        )
        for row in self._execute(query):
            memory = from_row(row)
            wanted = {(self._place(memory)[0], *label) for label in _labels(memory)}
            wrong += held.pop(row[-1], set()) != wanted and not memory.damage
        return wrong + len(held)

    def _bad_passage(self, width: int) -> sa.ColumnElement[bool]:
        owner = sa.select(tables.memories.c.seq).where(
            tables.memories.c.seq == tables.passages.c.id // PASSAGES_PER_MEMORY
        )
        return ~owner.exists() | (sa.func.length(tables.passages.c.vector) != width * BYTES_PER_DIMENSION)

    def rebuild(self) -> None:
        """Make both indexes again from the memories and the stored vectors."""
        for table in (tables.documents, tables.labels, tables.shelves):
            self._execute(table.delete())
        self._engine.reset_keywords(self._connection)
        self._engine.common_terms.clear()
        for page in self._pages(tables.memories.c.seq, *memory_columns()):
            self.add({row[-1]: from_row(row) for row in page})
        self._rebuild_bits()
        has_vector = sa.select(tables.passages.c.id).where(passages_of(tables.documents.c.seq)).exists()
        self._execute(tables.documents.update().where(has_vector).values(stage=EMBEDDED))

    def compact(self) -> None:
        """Give back the room of deleted vectors, on an engine that keeps it."""
        if self._engine.keeps_deleted_bits:
            self._rebuild_bits()

    def _rebuild_bits(self) -> None:
        width = int(Meta(self._engine, self._connection).get("width") or 0)
        self._execute(tables.passages.delete().where(self._bad_passage(width)))
        self._engine.reset_bits(self._connection, width)
        owner = sa.select(tables.documents.c.shelf).where(
            tables.documents.c.seq == tables.passages.c.id // PASSAGES_PER_MEMORY
        )
        for page in self._pages(tables.passages.c.id, tables.passages.c.vector, owner.scalar_subquery()):
            rows = [(key, shelf, sign_bits(vector)) for vector, shelf, key in page if shelf is not None]
            self._engine.add_bits(self._connection, rows)

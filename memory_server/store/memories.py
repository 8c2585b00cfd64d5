"""The table of memories. Every write here takes secrets out, and also writes the history and the indexes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, false, func, or_, select

from memory_server.memory import STORED_FIELDS, Memory
from memory_server.store.engine import Engine, Queries
from memory_server.store.history import Change, History
from memory_server.store.index import Index
from memory_server.store.rows import COLUMNS, from_row, space_of, to_row, without_secrets
from memory_server.store.schema import labels, memories
from memory_server.store.shared_view import SharedStamp, SharedView

_c = memories.c
_SELECT = select(*COLUMNS, _c.seq)
_SELECT_WHERE = f"SELECT {', '.join(STORED_FIELDS)}, seq FROM memories WHERE "


@dataclass(frozen=True, kw_only=True)
class Filter:
    spaces: Sequence[str]
    statuses: Sequence[str] = ("active",)
    kind: str | None = None
    #: All of these.
    tags: Sequence[str] = ()
    #: Any of these, as stored. None for no condition.
    paths: Sequence[str] | None = None
    #: None of these ids.
    without: Sequence[str] = ()
    pinned: bool | None = None
    #: Only those that have not expired by this time.
    valid_at: str | None = None

    @property
    def narrow(self) -> bool:
        return bool(
            self.kind or self.valid_at or self.tags or self.paths is not None or self.pinned is not None
        )


@dataclass(frozen=True)
class Cause:
    """Who changes memories, when, and in which run."""

    run: str
    at: str
    author: str | None


class MemoryTable(Queries):
    def __init__(self, engine: Engine, connection: Connection, view: SharedView) -> None:
        super().__init__(engine, connection)
        self.view = view

    # Reading.

    def _memory(self, row: Sequence[Any]) -> Memory:
        """Every memory that is read passes here, which is the one place where a checkout's view is applied."""
        return self.view.apply(from_row(row))

    def _all(self, query: Select[Any]) -> list[Memory]:
        return [self._memory(row) for row in self._execute(query).all()]

    def _conditions(self, wanted: Filter) -> list[ColumnElement[bool]]:
        status = self._among(_c.status, wanted.statuses)
        if statuses_here := self.view.statuses:
            shown = [key for key, value in statuses_here.items() if value in wanted.statuses]
            status = and_(status, ~self._among(_c.id, statuses_here))
            status = or_(status, self._among(_c.id, shown)) if shown else status
        conditions = [self._among(_c.space, wanted.spaces), status]
        if wanted.kind:
            conditions.append(_c.kind == wanted.kind)
        if wanted.without:
            conditions.append(~self._among(_c.id, wanted.without))
        if wanted.valid_at:
            conditions.append(_c.expires_at.is_(None) | (_c.expires_at > wanted.valid_at))
        if wanted.pinned is not None:
            conditions.append(_c.pinned == wanted.pinned)
        conditions += [self._labelled(wanted.spaces, "tag", [tag.casefold()]) for tag in wanted.tags]
        if wanted.paths is not None:
            conditions.append(
                self._labelled(wanted.spaces, "path", wanted.paths) if wanted.paths else false()
            )
        return conditions

    def _labelled(self, spaces: Sequence[str], kind: str, values: Sequence[str]) -> ColumnElement[bool]:
        where = (
            self._among(labels.c.space, spaces),
            labels.c.kind == kind,
            self._among(labels.c.value, values),
        )
        return _c.seq.in_(select(labels.c.seq).where(*where))

    def get(self, ids: Iterable[str]) -> dict[str, Memory]:
        wanted = list(ids)
        rows = self._sql(_SELECT_WHERE + "id IN :ids", ids=wanted) if wanted else []
        return {memory.id: memory for memory in map(self._memory, rows)}

    def at(self, seqs: Iterable[int]) -> dict[int, Memory]:
        return {
            row[-1]: self._memory(row) for row in self._sql(_SELECT_WHERE + "seq IN :seqs", seqs=list(seqs))
        }

    def starting_with(self, prefix: str, spaces: Sequence[str]) -> list[Memory]:
        begins = func.substr(_c.id, 1, len(prefix)) == prefix
        ids = self._execute(select(_c.id).where(begins)).scalars().all()
        return self._all(_SELECT.where(self._among(_c.id, ids), self._among(_c.space + "", spaces)).limit(6))

    def find(self, wanted: Filter, limit: int | None = None, offset: int = 0) -> list[Memory]:
        """The newest first. Sorting keys alone lets the database stay in its index."""
        query = select(_c.seq).where(*self._conditions(wanted)).order_by(_c.created_at.desc(), _c.seq.desc())
        seqs = self._execute(query.limit(limit).offset(offset or None)).scalars().all()
        found = self.at(seqs)
        return [found[seq] for seq in seqs]

    def most_salient(self, space: str, kind: str, limit: int) -> list[Memory]:
        query = _SELECT.where(_c.space == space, _c.status == "active", _c.kind == kind)
        return self._all(query.order_by(_c.salience.desc(), _c.seq.desc()).limit(limit))

    def seqs(self, wanted: Filter, among: Iterable[int] | None = None) -> list[int]:
        if among is not None:
            passes = and_(*self._conditions(wanted))
            return [
                seq
                for seq, ok in self._execute(select(_c.seq, passes).where(self._among(_c.seq, among)))
                if ok
            ]
        return list(self._execute(select(_c.seq).where(*self._conditions(wanted))).scalars().all())

    def count(self, wanted: Filter) -> int:
        return self._execute(select(func.count()).where(*self._conditions(wanted))).scalar_one()

    def each(self, spaces: Sequence[str], status: str | None = None) -> Iterator[Memory]:
        """In the order they were stored; or those of one status, in any order."""
        query = _SELECT.where(self._among(_c.space + "", spaces)).order_by(_c.seq)
        if status:
            query = _SELECT.where(self._among(_c.space, spaces), _c.status == status)
        return map(self._memory, self._execute(query.execution_options(yield_per=1000)))

    def having(self, column: str, values: Iterable[str] | None, spaces: Sequence[str]) -> list[Memory]:
        """Of any status, oldest first: with one of these values in an indexed column, or with any value."""
        # Where the column's index does not start with the space, the planner must not choose one that does.
        space = "space || ''" if column in ("fingerprint", "replaced_by") else "space"
        sql = f"{_SELECT_WHERE}{space} IN :spaces AND {_c[column].name} IS NOT NULL"
        sql += "" if values is None else f" AND {column} IN :chosen"
        rows = self._sql(sql, spaces=list(spaces), chosen=list(values or ()))
        return [self._memory(row) for row in sorted(rows, key=lambda row: row[-1])]

    def origins(self, space: str) -> list[str]:
        query = select(_c.origin).where(_c.space == space, _c.origin.is_not(None)).distinct()
        return list(self._execute(query).scalars())

    def pinned_or_guarding(self, spaces: Sequence[str]) -> list[Memory]:
        """The memories that every hook needs. In a checkout's view they may be others than in the table."""
        rows = self._sql(_SELECT_WHERE + "space IN :spaces AND standing", spaces=list(spaces))
        found = {memory.id: memory for memory in map(self._memory, rows)} | self.get(self.view.differences)
        return [m for m in found.values() if m.status == "active" and (m.pinned or m.guards)]

    def any_shared(self, project: str) -> bool:
        return bool(
            self._sql(
                "SELECT 1 FROM memories WHERE space = :space AND shared IS NOT NULL LIMIT 1", space=project
            )
        )

    def labels(self, spaces: Sequence[str], kind: str) -> list[str]:
        query = select(labels.c.value).where(self._among(labels.c.space, spaces), labels.c.kind == kind)
        return list(self._execute(query.distinct()).scalars().all())

    def tally(self, spaces: Sequence[str]) -> list[tuple[str, str, int]]:
        """Status, kind and how many."""
        query = select(_c.status, _c.kind, func.count()).where(self._among(_c.space, spaces))
        return [(row[0], row[1], row[2]) for row in self._execute(query.group_by(_c.status, _c.kind))]

    # Writing.

    def add(self, new: Sequence[Memory], cause: Cause, action: str | None) -> dict[str, int]:
        """Insert. Only an import that brings a memory's history with it passes no action."""
        if not new:
            return {}
        new = [without_secrets(memory) for memory in new]
        rows = [to_row(self._engine, memory) for memory in new]
        self._insert(memories, rows)
        seqs = dict(
            self._sql("SELECT id, seq FROM memories WHERE id IN :ids", ids=[memory.id for memory in new])
        )
        Index(self._engine, self._connection).add({seqs[memory.id]: memory for memory in new})
        self._note_shared(new)
        if action:
            self._log(cause, action, None, [(memory, {}) for memory in new])
        return seqs

    def update(
        self, old: Memory, new: Memory, cause: Cause, action: str, reason: str | None = None
    ) -> Memory:
        """Change a stored memory. Gives it as it was written."""
        differing = [name for name in STORED_FIELDS if getattr(old, name) != getattr(new, name)]
        new = without_secrets(new, differing)
        changes = {name: [getattr(old, name), getattr(new, name)] for name in differing}
        if changes or old.damage:
            statement = memories.update().where(_c.id == old.id).returning(_c.seq)
            seq = self._execute(statement, to_row(self._engine, new)).scalar_one()
            Index(self._engine, self._connection).update(seq, old, new)
            self._note_shared([old, new])
            self._log(cause, action, reason, [(new, changes)])
        return new

    def _note_shared(self, changed: Iterable[Memory]) -> None:
        SharedStamp(self._engine, self._connection).renew(
            m.project for m in changed if m.shared and m.project
        )

    def touch(self, ids: Sequence[str], at: str) -> None:
        """Note a use. That is no change to the memory, so it has no history."""
        self._sql("UPDATE memories SET last_used_at = :at WHERE id IN :ids", at=at, ids=list(ids))

    def erase(self, ids: Sequence[str]) -> None:
        # A file that has the id of an erased memory is read differently from now on, shared or not.
        SharedStamp(self._engine, self._connection).renew(
            m.project for m in self.get(ids).values() if m.project
        )
        gone = (
            self._execute(memories.delete().where(self._among(_c.id, ids)).returning(_c.seq)).scalars().all()
        )
        Index(self._engine, self._connection).remove(gone)
        History(self._engine, self._connection).erase(ids)

    def _log(
        self,
        cause: Cause,
        action: str,
        reason: str | None,
        changed: list[tuple[Memory, dict[str, list[Any]]]],
    ) -> None:
        History(self._engine, self._connection).add(
            (
                space_of(self._engine, memory),
                Change(**vars(cause), memory=memory.id, action=action, reason=reason, changes=changes),
            )
            for memory, changes in changed
        )

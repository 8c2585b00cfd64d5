"""The table of memories. Every write here takes secrets out, and also writes the history and the indexes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from memory_server.memory import LEARNED, STATUSES, STORED_FIELDS, Memory, differing_fields
from memory_server.store import tables
from memory_server.store.database import ROWS_PER_FETCH, Database
from memory_server.store.queries.base import Queries, among, unindexed
from memory_server.store.queries.history import Change, History
from memory_server.store.queries.memory_index import MemoryIndex
from memory_server.store.queries.meta import RulesStamp, SharedStamp
from memory_server.store.queries.rows import (
    MEMORY_COLUMNS,
    from_row,
    personal_author,
    space_of,
    to_row,
    without_secrets,
)
from memory_server.store.queries.sharing import SharedView
from memory_server.text.globs import inclusions

#: Enough memories to show that the start of an id is ambiguous.
_MAX_MATCHES = 6
#: An import gives a memory the source FILE:LINE, and no front end's name has a colon.
_IMPORTED_SOURCE = "%:%"

_memories, _labels = tables.memories.c, tables.labels.c
#: Each row has the stored fields in order, and then the seq.
_MEMORIES = sa.select(*MEMORY_COLUMNS, _memories.seq)
_BY_ID = _MEMORIES.where(among(_memories.id, "ids"))
_BY_SEQ = _MEMORIES.where(among(_memories.seq, "seqs"))
# The table's own column would be compared with 1, which is not the condition of its partial index.
_PINNED_OR_GUARDING = _MEMORIES.where(among(_memories.space, "spaces"), sa.column("standing"))
_WITH_COMMANDS = _MEMORIES.where(among(_memories.space, "spaces"), _memories.commands.is_not(None))
_LIMITED = _MEMORIES.where(
    _memories.seq.in_(sa.select(_labels.seq).where(among(_labels.space, "spaces"), _labels.kind == "limit"))
)
_MOST_SALIENT_OWN = (
    _MEMORIES.where(
        _memories.space == sa.bindparam("space"),
        _memories.status == "active",
        _memories.kind == sa.bindparam("kind"),
    )
    .where(_memories.origin.is_(None), sa.func.coalesce(_memories.source, "").not_like(_IMPORTED_SOURCE))
    .order_by(_memories.salience.desc(), _memories.seq.desc())
    .limit(sa.bindparam("limit"))
)
_ANY_SHARED = sa.select(
    sa.exists().where(_memories.space == sa.bindparam("space"), _memories.shared.is_not(None))
)
_NOTE_USE = tables.memories.update().where(among(_memories.id, "ids"))


def is_own(memory: Memory) -> bool:
    """Whether a user or an agent wrote the memory with this product, and no import brought it."""
    return memory.origin is None and ":" not in (memory.source or "")


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which memories a query is about. A memory must meet every condition."""

    spaces: Sequence[str]
    statuses: Sequence[str] = ("active",)
    kind: str | None = None
    #: All of these.
    tags: Sequence[str] = ()
    #: Any of these, as stored. None for no condition.
    paths: Sequence[str] | None = None
    #: Ids that count as having one of the paths.
    also: Sequence[str] = ()
    #: None of these ids.
    without: Sequence[str] = ()
    pinned: bool | None = None
    #: Only those that have not expired by this time.
    valid_at: str | None = None
    #: Only those that were created from `since` on and before `until`.
    since: str | None = None
    until: str | None = None

    @property
    def narrow(self) -> bool:
        """Whether the filter asks for a kind, a time, tags, paths or a pin."""
        return bool(
            self.kind
            or self.valid_at
            or self.since
            or self.until
            or self.tags
            or self.paths is not None
            or self.pinned is not None
        )


@dataclass(frozen=True)
class Cause:
    """Who changes memories, when, and in which run."""

    run: str
    at: str
    author: str | None


class MemoryTable(Queries):
    def __init__(self, database: Database, connection: sa.Connection, view: SharedView) -> None:
        super().__init__(database, connection)
        self.view = view

    # Reading.

    def _memory(self, row: Sequence[Any]) -> Memory:
        """Every memory that is read passes here, which is the one place where a checkout's view is applied."""
        return self.view.apply(from_row(row))

    def _read(self, query: sa.Executable, **values: Any) -> dict[int, Memory]:
        """The memories that the query finds, by seq, in its order."""
        return {row[-1]: self._memory(row) for row in self._execute(query, values).all()}

    def _in_spaces(self, spaces: Sequence[str]) -> sa.ColumnElement[bool]:
        """The list is spelt out, which lets the query planner see how short it is."""
        return _memories.space.in_(spaces)

    def _labelled(self, spaces: Sequence[str], kind: str, values: Iterable[str]) -> sa.ColumnElement[bool]:
        """The condition that a memory has a label of this kind with one of the values."""
        chosen = self._among(_labels.space, spaces), _labels.kind == kind, self._among(_labels.value, values)
        return _memories.seq.in_(sa.select(_labels.seq).where(*chosen))

    def _has_status(self, statuses: Sequence[str]) -> sa.ColumnElement[bool]:
        """The condition that this checkout sees a memory with one of these statuses."""
        here = self.view.statuses
        as_stored = _memories.status.in_(statuses) & ~self._among(_memories.id, here)
        return as_stored | self._among(
            _memories.id, [key for key, status in here.items() if status in statuses]
        )

    def _passing(self, wanted: Filter) -> sa.ColumnElement[bool]:
        """The filter as one condition."""
        conditions = [self._in_spaces(wanted.spaces), self._has_status(wanted.statuses)]
        if wanted.kind:
            conditions.append(_memories.kind == wanted.kind)
        if wanted.without:
            conditions.append(~self._among(_memories.id, wanted.without))
        if wanted.valid_at:
            conditions.append(_memories.expires_at.is_(None) | (_memories.expires_at > wanted.valid_at))
        if wanted.since:
            conditions.append(_memories.created_at >= wanted.since)
        if wanted.until:
            conditions.append(_memories.created_at < wanted.until)
        if wanted.pinned is not None:
            conditions.append(_memories.pinned == wanted.pinned)
        conditions += [self._labelled(wanted.spaces, "tag", [tag.casefold()]) for tag in wanted.tags]
        if wanted.paths is not None:
            conditions.append(
                self._labelled(wanted.spaces, "path", wanted.paths) | self._among(_memories.id, wanted.also)
            )
        return sa.and_(*conditions)

    def get(self, ids: Iterable[str]) -> dict[str, Memory]:
        """Those of these memories that exist, by id."""
        wanted = list(ids)
        found = self._read(_BY_ID, ids=wanted) if wanted else {}
        return {memory.id: memory for memory in found.values()}

    def at(self, seqs: Iterable[int]) -> dict[int, Memory]:
        """Those of these memories that exist, by seq."""
        wanted = list(seqs)
        return self._read(_BY_SEQ, seqs=wanted) if wanted else {}

    def starting_with(self, prefix: str, spaces: Sequence[str]) -> list[Memory]:
        """A few memories of these spaces whose ids start with the prefix."""
        # Asking for the ids alone lets the database stay in its index.
        ids = self._column(
            sa.select(_memories.id).where(sa.func.substr(_memories.id, 1, len(prefix)) == prefix)
        )
        query = _MEMORIES.where(
            self._among(_memories.id, ids), self._among(unindexed(_memories.space), spaces)
        )
        return list(map(self._memory, self._execute(query.limit(_MAX_MATCHES))))

    def find(self, wanted: Filter, limit: int | None = None, offset: int = 0) -> list[Memory]:
        """The memories that pass the filter, newest first."""
        # Sorting the keys alone lets the database stay in its index.
        newest = (
            sa.select(_memories.seq)
            .where(self._passing(wanted))
            .order_by(_memories.created_at.desc(), _memories.seq.desc())
        )
        seqs = self._column(newest.limit(limit).offset(offset))
        found = self.at(seqs)
        return [found[seq] for seq in seqs]

    def seqs(self, wanted: Filter, among: Iterable[int] | None = None) -> list[int]:
        """The seqs of the memories that pass the filter, out of `among` if that is given."""
        if among is None:
            return self._column(sa.select(_memories.seq).where(self._passing(wanted)))
        # As a column and not a condition, the filter cannot draw the planner away from the primary key.
        verdicts = sa.select(_memories.seq, self._passing(wanted)).where(self._among(_memories.seq, among))
        return [seq for seq, passes in self._execute(verdicts) if passes]

    def count(self, wanted: Filter) -> int:
        """How many memories pass the filter."""
        return self._count(tables.memories, self._passing(wanted))

    def each(self, spaces: Sequence[str], status: str | None = None) -> Iterator[Memory]:
        """Every memory of these spaces in the order of storing, or those of one status in any order."""
        if status:
            query = _MEMORIES.where(self._in_spaces(spaces), _memories.status == status)
        else:
            query = _MEMORIES.where(self._among(unindexed(_memories.space), spaces)).order_by(_memories.seq)
        return map(self._memory, self._execute(query.execution_options(yield_per=ROWS_PER_FETCH)))

    def having(self, column: str, values: Iterable[str] | None, spaces: Sequence[str]) -> list[Memory]:
        """The memories of any status with one of these values (with None, any value) in an indexed column, oldest first."""
        # Where the column's index does not start with the space, the planner must not choose one that does.
        space = unindexed(_memories.space) if column in ("fingerprint", "replaced_by") else _memories.space
        chosen = sa.true() if values is None else self._among(_memories[column], values)
        found = self._read(
            _MEMORIES.where(self._among(space, spaces), _memories[column].is_not(None), chosen)
        )
        return [found[seq] for seq in sorted(found)]

    def origins(self, space: str) -> list[str]:
        """The origins, such as rule files, from which this space has imported memories."""
        return self._column(
            sa.select(_memories.origin)
            .where(_memories.space == space, _memories.origin.is_not(None))
            .distinct()
        )

    def _with_changed_here(self, query: sa.Executable, spaces: Sequence[str]) -> list[Memory]:
        """The memories that the query finds in these spaces, and all that this checkout has in another version."""
        stored = {memory.id: memory for memory in self._read(query, spaces=list(spaces)).values()}
        return list((stored | self.get(self.view.differences)).values())

    def pinned_or_guarding(self, spaces: Sequence[str]) -> list[Memory]:
        """The active memories that are pinned or have guards, as this checkout sees them, whatever their limits."""
        found = self._with_changed_here(_PINNED_OR_GUARDING, spaces)
        return [m for m in found if m.status == "active" and (m.pinned or m.guards)]

    def limited(self, spaces: Sequence[str]) -> list[Memory]:
        """The active memories that are limited to branches or folders, as this checkout sees them."""
        found = self._with_changed_here(_LIMITED, spaces)
        return [m for m in found if m.status == "active" and (m.only_on or m.only_in)]

    def with_commands(self, spaces: Sequence[str]) -> list[Memory]:
        """The memories of any status that are to be shown before a command, as this checkout sees them."""
        found = self._with_changed_here(_WITH_COMMANDS, spaces)
        return [memory for memory in found if memory.commands]

    def has_imported(self, space: str) -> bool:
        """Whether an import brought any of the space's active memories."""
        imported = sa.exists().where(
            _memories.space == space, _memories.status == "active", _memories.source.like(_IMPORTED_SOURCE)
        )
        return bool(self._execute(sa.select(imported)).scalar())

    def most_salient_own(self, space: str, kind: str, limit: int) -> list[Memory]:
        """The most salient active memories of one kind that no import brought."""
        return list(self._read(_MOST_SALIENT_OWN, space=space, kind=kind, limit=limit).values())

    def with_source(self, text: str, spaces: Sequence[str]) -> list[Memory]:
        """The memories of these spaces, of any status, whose source holds the text. The oldest is first."""
        query = _MEMORIES.where(self._in_spaces(spaces), _memories.source.contains(text, autoescape=True))
        return list(map(self._memory, self._execute(query.order_by(_memories.seq))))

    def from_the_past(self) -> list[Memory]:
        """The memories of any status and space that were learned and not accepted, or that carry a quotation."""
        query = _MEMORIES.where(
            _memories.quote.is_not(None) | _memories.source.startswith(f"{LEARNED} from ")
        )
        return list(map(from_row, self._execute(query)))

    def ruled_paths(self, space: str) -> list[str]:
        """Globs that cover at least each file that a constraint is about. A retired one may hold in some checkout."""
        found: set[str] = set()
        # Naming every status lets the planner use the index that has the kind after the status.
        rules = sa.select(_memories.paths, _memories.only_in).where(
            _memories.space == space, _memories.status.in_(STATUSES), _memories.kind == "constraint"
        )
        placed = rules.where(sa.func.coalesce(_memories.paths, _memories.only_in).is_not(None))
        for paths, only_in in self._execute(placed.distinct()):
            with suppress(ValueError, TypeError):
                found.update(["."] if only_in else map(str, json.loads(paths)))
        return sorted(inclusions(found))

    def any_shared(self, project: str) -> bool:
        """Whether the project has a memory that is or was shared through .memory/."""
        return bool(self._execute(_ANY_SHARED, {"space": project}).scalar())

    def labels(self, spaces: Sequence[str], kind: str) -> list[str]:
        """The tags (`kind` is "tag") or the path patterns ("path") that are in use in these spaces."""
        query = sa.select(_labels.value).where(self._among(_labels.space, spaces), _labels.kind == kind)
        return self._column(query.distinct())

    def tally(self, spaces: Sequence[str]) -> list[tuple[str, str, int]]:
        """How many memories these spaces have of each status and kind, as (status, kind, count)."""
        query = sa.select(_memories.status, _memories.kind, sa.func.count()).where(self._in_spaces(spaces))
        return [
            (status, kind, count)
            for status, kind, count in self._execute(query.group_by(_memories.status, _memories.kind))
        ]

    # Writing.

    def add(self, new: Sequence[Memory], cause: Cause, action: str | None) -> dict[str, int]:
        """Store new memories, and return their seqs by id. An import that brings their history passes no `action`."""
        if not new:
            return {}
        new = [without_secrets(memory) for memory in new]
        self._claim(new, cause)
        rows = [to_row(self._database, memory) for memory in new]
        self._insert(tables.memories, rows)
        added = sa.select(_memories.id, _memories.seq).where(
            self._among(_memories.id, [memory.id for memory in new])
        )
        seqs = dict(self._execute(added).all())
        MemoryIndex(self._database, self._connection).add({seqs[memory.id]: memory for memory in new})
        self._renew_stamps(new)
        if action:
            self._log(cause, action, None, [(memory, {}) for memory in new])
        return seqs

    def update(
        self, old: Memory, new: Memory, cause: Cause, action: str, reason: str | None = None
    ) -> Memory:
        """Change a stored memory, and return it as it was written."""
        differing = list(differing_fields(old, new, STORED_FIELDS))
        new = without_secrets(new, differing)
        changes = {name: [getattr(old, name), getattr(new, name)] for name in differing}
        if personal_author(new) != personal_author(old):
            self._claim([new], cause)
        if changes or old.damage:
            statement = tables.memories.update().where(_memories.id == old.id).returning(_memories.seq)
            seq = self._execute(statement, to_row(self._database, new)).scalar_one()
            MemoryIndex(self._database, self._connection).update(seq, old, new)
            self._renew_stamps([old, new])
            self._log(cause, action, reason, [(new, changes)])
        return new

    def _claim(self, written: Sequence[Memory], cause: Cause) -> None:
        for author in sorted({name for name in map(personal_author, written) if name is not None}):
            self._database.logins(self._connection).claim(author, is_own=author == cause.author)

    def _renew_stamps(self, changed: Sequence[Memory]) -> None:
        RulesStamp(self._database, self._connection).renew(
            space_of(self._database, m) for m in changed if m.pinned or m.commands or m.kind == "constraint"
        )
        SharedStamp(self._database, self._connection).renew(
            m.project for m in changed if m.shared and m.project
        )

    def touch(self, ids: Sequence[str], at: str) -> None:
        """Note that these memories were used. The history does not record that."""
        self._execute(_NOTE_USE, {"ids": list(ids), "last_used_at": at})

    def cut_links(self, key: str, source: str, quote: str | None) -> None:
        """Take a purged episode out of a memory. The history does not record it, since it would keep the quotation."""
        self._execute(tables.memories.update().where(_memories.id == key).values(source=source, quote=quote))

    def erase(self, ids: Sequence[str]) -> None:
        """Delete these memories for good, with their index entries and their history."""
        # A file that has the id of an erased memory is read differently from now on, shared or not.
        erased = list(self.get(ids).values())
        SharedStamp(self._database, self._connection).renew(m.project for m in erased if m.project)
        self._renew_stamps(erased)
        chosen = self._among(_memories.id, ids)
        seqs = self._execute(sa.select(_memories.seq).where(chosen)).scalars().all()
        # The memories go last: under row-level security, the other rows are visible only through them.
        MemoryIndex(self._database, self._connection).remove(seqs)
        History(self._database, self._connection).erase(ids)
        self._execute(tables.memories.delete().where(chosen))

    def _log(
        self,
        cause: Cause,
        action: str,
        reason: str | None,
        changed: list[tuple[Memory, dict[str, list[Any]]]],
    ) -> None:
        History(self._database, self._connection).add(
            (
                space_of(self._database, memory),
                Change(**vars(cause), memory=memory.id, action=action, reason=reason, changes=changes),
            )
            for memory, changes in changed
        )

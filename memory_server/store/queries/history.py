"""The record of every change, grouped in runs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import sqlalchemy as sa

from memory_server.store.database import ROWS_PER_FETCH
from memory_server.store.queries.base import Queries, unindexed
from memory_server.store.tables import history, runs
from memory_server.text.secrets.redact import redact_all

#: Enough runs to show that the start of an id is ambiguous.
_MAX_MATCHES = 5


@dataclass(frozen=True, kw_only=True)
class Change:
    """One change to one memory."""

    run: str
    memory: str
    at: str
    action: str
    author: str | None = None
    reason: str | None = None
    #: Field name to its old and new value. Empty where the memory was created.
    changes: dict[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Run:
    """An upkeep, an import or an answer in review: changes that are undone together."""

    id: str
    kind: str
    at: str
    project: str | None = None
    author: str | None = None
    undone_at: str | None = None


def undone_runs(changes: Sequence[Change]) -> set[str]:
    """The runs that these changes, oldest first, show to be undone. An undo may itself be undone."""
    undone: set[str] = set()
    for change in reversed(changes):
        if change.action == "undone" and change.run not in undone:
            undone.add((change.reason or "").removeprefix("run "))
    return undone


def _change(row: Any) -> Change:
    values = {name: getattr(row, name) for name in ("run", "memory", "at", "action", "author", "reason")}
    return Change(**values, changes=json.loads(row.changes or "{}"))


class History(Queries):
    def add(self, entries: Iterable[tuple[str, Change]]) -> None:
        """Record changes, each given with the space of its memory. Secrets are taken out here, whoever writes."""
        rows = []
        for space, change in entries:
            changes = json.dumps(redact_all(change.changes), ensure_ascii=False)
            rows.append(
                vars(change) | {"space": space, "reason": redact_all(change.reason), "changes": changes}
            )
        self._insert(history, rows)

    def _where(self, condition: sa.ColumnElement[bool], limit: int | None = None) -> list[Change]:
        query = sa.select(history).where(condition).order_by(history.c.seq).limit(limit)
        return [_change(row) for row in self._execute(query)]

    def of_memories(self, ids: Iterable[str]) -> list[Change]:
        """The changes to these memories, oldest first."""
        return self._where(self._among(history.c.memory, ids))

    def earlier_values(self, ids: Iterable[str], name: str) -> list[Any]:
        """The values that these memories have had in one field."""
        return [change.changes[name][0] for change in self.of_memories(ids) if change.changes.get(name)]

    def of_run(self, run: str, limit: int | None = None) -> list[Change]:
        """The changes that a run made, oldest first."""
        return self._where(history.c.run == run, limit)

    def latest(self, spaces: Sequence[str], limit: int) -> list[Change]:
        """The latest changes in these spaces, newest first."""
        query = sa.select(history).where(self._among(history.c.space, spaces))
        ordered = query.order_by(history.c.seq.desc()).limit(limit)
        return [_change(row) for row in self._execute(ordered)]

    def created_since(self, spaces: Sequence[str], since: str, author: str) -> list[str]:
        """The ids of the memories that this author stored in these spaces from this time on, the latest first."""
        c = history.c
        wanted = self._among(c.space, spaces), c.at >= since, c.action == "created", c.author == author
        return self._column(sa.select(c.memory).where(*wanted).order_by(c.seq.desc()))

    def everything(self, spaces: Sequence[str]) -> Iterator[Change]:
        """Every change in these spaces, oldest first, read in batches."""
        query = sa.select(history).where(self._among(history.c.space, spaces)).order_by(history.c.seq)
        return map(_change, self._execute(query.execution_options(yield_per=ROWS_PER_FETCH)))

    def erase(self, ids: Sequence[str]) -> None:
        """Delete the history of these memories."""
        self._execute(history.delete().where(self._among(history.c.memory, ids)))

    def run_ids(self, prefix: str) -> list[str]:
        """A few ids of runs that start with this prefix."""
        query = sa.select(history.c.run).where(history.c.run.startswith(prefix, autoescape=True)).distinct()
        return self._column(query.limit(_MAX_MATCHES))

    def add_run(self, run: Run) -> None:
        """Record a run, unless it is recorded already."""
        self._insert_or_skip(runs, [asdict(run)])

    def run(self, run_id: str) -> Run | None:
        """The run with this id, if there is one."""
        row = self._execute(sa.select(runs).where(runs.c.id == run_id)).mappings().first()
        return Run(**row) if row else None

    def runs(self, spaces: Sequence[str], limit: int | None = None) -> list[Run]:
        """The runs that have entries in the history of these spaces, the latest first, whatever the clock said."""
        touched = sa.exists().where(
            history.c.run == runs.c.id, self._among(unindexed(history.c.space), spaces)
        )
        began = sa.select(sa.func.min(history.c.seq)).where(history.c.run == runs.c.id).scalar_subquery()
        query = sa.select(runs).where(touched).order_by(began.desc()).limit(limit)
        return [Run(**row) for row in self._execute(query).mappings()]

    def actions(self, run: str) -> dict[str, int]:
        """How many changes of each action a run made."""
        query = (
            sa.select(history.c.action, sa.func.count())
            .where(history.c.run == run)
            .group_by(history.c.action)
        )
        return {row[0]: row[1] for row in self._execute(query)}

    def mark_undone(self, run: str, at: str) -> None:
        """Record when a run was undone."""
        self._execute(runs.update().where(runs.c.id == run).values(undone_at=at))

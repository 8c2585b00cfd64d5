"""The record of every change, grouped in runs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, exists, func, select

from memory_server.store.engine import Queries
from memory_server.store.schema import history, runs
from memory_server.text.redact import redact_all


@dataclass(frozen=True, kw_only=True)
class Change:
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
    """An upkeep or an import: many changes that are undone together."""

    id: str
    kind: str
    at: str
    project: str | None = None
    author: str | None = None
    undone_at: str | None = None


def _change(row: Any) -> Change:
    values = {name: getattr(row, name) for name in ("run", "memory", "at", "action", "author", "reason")}
    return Change(**values, changes=json.loads(row.changes or "{}"))


class History(Queries):
    def add(self, entries: Iterable[tuple[str, Change]]) -> None:
        """Each change with the space of its memory. Secrets are taken out here, whoever writes."""
        rows = []
        for space, change in entries:
            changes = json.dumps(redact_all(change.changes), ensure_ascii=False)
            rows.append(
                vars(change) | {"space": space, "reason": redact_all(change.reason), "changes": changes}
            )
        self._insert(history, rows)

    def _where(self, condition: ColumnElement[bool], limit: int | None = None) -> list[Change]:
        query = select(history).where(condition).order_by(history.c.seq).limit(limit)
        return [_change(row) for row in self._execute(query)]

    def of_memories(self, ids: Iterable[str]) -> list[Change]:
        return self._where(self._among(history.c.memory, ids))

    def earlier_values(self, ids: Iterable[str], name: str) -> list[Any]:
        """The values that these memories have had in one field."""
        return [change.changes[name][0] for change in self.of_memories(ids) if change.changes.get(name)]

    def of_run(self, run: str, limit: int | None = None) -> list[Change]:
        return self._where(history.c.run == run, limit)

    def latest(self, spaces: Sequence[str], limit: int) -> list[Change]:
        query = select(history).where(self._among(history.c.space, spaces))
        ordered = query.order_by(history.c.seq.desc()).limit(limit)
        return [_change(row) for row in self._execute(ordered)]

    def everything(self, spaces: Sequence[str]) -> Iterator[Change]:
        query = select(history).where(self._among(history.c.space, spaces)).order_by(history.c.seq)
        return map(_change, self._execute(query.execution_options(yield_per=1000)))

    def erase(self, ids: Sequence[str]) -> None:
        self._execute(history.delete().where(self._among(history.c.memory, ids)))

    def run_ids(self, prefix: str) -> list[str]:
        query = select(history.c.run).where(history.c.run.startswith(prefix, autoescape=True)).distinct()
        return list(self._execute(query.limit(5)).scalars())

    def add_run(self, run: Run) -> None:
        self._insert(runs, [asdict(run)])

    def run(self, run_id: str) -> Run | None:
        row = self._execute(select(runs).where(runs.c.id == run_id)).first()
        return Run(**row._mapping) if row else None

    def runs(self, spaces: Sequence[str], limit: int | None = None) -> list[Run]:
        """The runs that changed something in these spaces, the latest first, whatever the clock said."""
        # The concatenation keeps the planner on the index of runs; a space can hold a million changes.
        touched = exists().where(history.c.run == runs.c.id, self._among(history.c.space + "", spaces))
        began = select(func.min(history.c.seq)).where(history.c.run == runs.c.id).scalar_subquery()
        query = select(runs).where(touched).order_by(began.desc()).limit(limit)
        return [Run(**row._mapping) for row in self._execute(query)]

    def actions(self, run: str) -> dict[str, int]:
        query = select(history.c.action, func.count()).where(history.c.run == run).group_by(history.c.action)
        return {row[0]: row[1] for row in self._execute(query)}

    def mark_undone(self, run: str, at: str) -> None:
        self._execute(runs.update().where(runs.c.id == run).values(undone_at=at))

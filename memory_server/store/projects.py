"""Projects, and the marks that identify them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from memory_server.store import hot_statements as hot
from memory_server.store.engine import Queries
from memory_server.store.lazy import sa, tables

# With a memory's id, the entry of `meta` that names the checkout in which it was written.
_WRITTEN_IN = "written in:"


class Projects(Queries):
    def names(self) -> dict[str, str]:
        """Each project's name by its key, in the order of the names."""
        return {
            row.key: row.name
            for row in self._execute(sa.select(tables.projects).order_by(tables.projects.c.name))
        }

    def by_marks(self, wanted: Iterable[str] | None = None) -> dict[str, str]:
        """The project that each of these marks leads to. By default, that of every mark."""
        if wanted is None:
            return dict(self._run_hot(hot.ALL_MARKS))
        return dict(self._run_hot(hot.MARKS_BY_NAME, marks=list(wanted)))

    def marks_of(self, keys: Iterable[str]) -> dict[str, str]:
        """All marks of these projects, each with its project."""
        return dict(self._run_hot(hot.MARKS_OF_PROJECTS, keys=list(keys)))

    def register(self, key: str, name: str, new_marks: Iterable[str]) -> None:
        """Add a project and its marks. A mark that already leads to a project keeps doing so."""
        self._run_hot(hot.ADD_PROJECT, key=key, name=name)
        for mark in new_marks:
            self._run_hot(hot.ADD_MARK, mark=mark, key=key)

    def rename(self, key: str, name: str) -> None:
        """Give a project another name."""
        self._execute(tables.projects.update().where(tables.projects.c.key == key).values(name=name))

    def unmark(self, old_marks: Iterable[str]) -> None:
        """Remove these marks, whichever project they lead to."""
        self._run_hot(hot.REMOVE_MARKS, marks=list(old_marks))

    def absorb(self, old: str, new: str) -> None:
        """Give one project's marks, questions and runs to another. It keeps its name and days, so the join can be reversed."""
        self._execute(tables.marks.update().where(tables.marks.c.project == old).values(project=new))
        self._execute(tables.reviews.update().where(tables.reviews.c.space == old).values(space=new))
        self._execute(tables.runs.update().where(tables.runs.c.project == old).values(project=new))

    def move_records(self, ids: Sequence[str], old: str, new: str) -> None:
        """Let the history and the review items of these memories follow them."""
        self._execute(
            tables.history.update().where(self._among(tables.history.c.memory, ids)).values(space=new)
        )
        c = tables.reviews.c
        first_moves, second_moves = self._among(c.first, ids), self._among(c.second, ids)
        open_pair = c.verdict.is_(None) & c.second.is_not(None)
        parted = (first_moves & ~second_moves) | (~first_moves & second_moves)
        self._execute(tables.reviews.delete().where(c.space == old, open_pair, parted))
        self._execute(tables.reviews.update().where(first_moves).values(space=new))

    def inherit(self, old: str, new: str) -> None:
        """Record that the new project descends from the old one, and from all that the old one descends from."""
        keys = {old, *self.former_keys(old)} - {new}
        self._insert_or_skip(
            tables.marks, [{"mark": f"was:{key}:{new}", "project": new} for key in sorted(keys)]
        )

    def former_keys(self, key: str) -> list[str]:
        """The keys of the projects that this one was joined with or split from.

        Tombstones and the ids of imported memories are hashed with a project's key, so they cannot be moved.
        """
        query = sa.select(tables.marks.c.mark).where(
            tables.marks.c.project == key, tables.marks.c.mark.startswith("was:")
        )
        return sorted({mark.split(":")[1] for mark in self._execute(query).scalars()} - {key})

    def last_seq(self) -> int:
        """The seq of the newest memory, or 0 in an empty store."""
        query = self._prepared("last seq", lambda: sa.select(sa.func.max(tables.memories.c.seq)))
        return self._execute(query).scalar() or 0

    def note_writer(self, key: str, after_seq: int, writer: str) -> None:
        """Record the checkout in which the project's newest memories were written, for a later split."""

        def build() -> sa.Executable:
            c = tables.memories.c
            entries = sa.select(sa.literal(_WRITTEN_IN) + c.id, sa.bindparam("writer", type_=sa.Text))
            # The concatenation keeps the planner on the primary key, and off the indexes that start with the space.
            entries = entries.where(c.seq > sa.bindparam("after"), c.space + "" == sa.bindparam("project"))
            return self._engine.insert_or_skip(tables.meta).from_select(["key", "value"], entries)

        self._execute(
            self._prepared("note writer", build), {"writer": writer, "after": after_seq, "project": key}
        )

    def forget_writer(self, memory: str) -> None:
        """Drop the record of the checkout in which this memory was written."""
        self._execute(tables.meta.delete().where(tables.meta.c.key == _WRITTEN_IN + memory))

    def written_in(self, writer: str) -> list[str]:
        """The ids of the memories that were written in this checkout."""
        keys = self._execute(sa.select(tables.meta.c.key).where(tables.meta.c.value == writer)).scalars()
        return [key.removeprefix(_WRITTEN_IN) for key in keys]

    def count_personal(self, author: str, key: str | None) -> int:
        """How many global memories this author has, and handoffs in this project."""
        own = self._engine.global_space(author)
        return int(self._run_hot(hot.COUNT_PERSONAL, own=own, key=key or "", author=author)[0][0])

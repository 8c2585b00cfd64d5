"""Projects, and the marks that identify them."""

from collections.abc import Iterable, Sequence

from sqlalchemy import select

from memory_server.store.engine import Queries
from memory_server.store.schema import marks, projects

# With a memory's id, the entry of `meta` that names the checkout in which it was written.
_WRITTEN_IN = "written in:"


class Projects(Queries):
    def names(self) -> dict[str, str]:
        return {row.key: row.name for row in self._execute(select(projects).order_by(projects.c.name))}

    def by_marks(self, wanted: Iterable[str] | None = None) -> dict[str, str]:
        if wanted is None:
            return dict(self._sql("SELECT mark, project FROM marks"))
        return dict(self._sql("SELECT mark, project FROM marks WHERE mark IN :marks", marks=list(wanted)))

    def marks_of(self, keys: Iterable[str]) -> dict[str, str]:
        return dict(self._sql("SELECT mark, project FROM marks WHERE project IN :keys", keys=list(keys)))

    def register(self, key: str, name: str, new_marks: Iterable[str]) -> None:
        """Marks that already lead to a project keep doing so."""
        self._insert(projects, [{"key": key, "name": name}])
        self._insert(marks, [{"mark": mark, "project": key} for mark in new_marks])

    def rename(self, key: str, name: str) -> None:
        self._execute(projects.update().where(projects.c.key == key).values(name=name))

    def unmark(self, old_marks: Iterable[str]) -> None:
        self._execute(marks.delete().where(self._among(marks.c.mark, old_marks)))

    def absorb(self, old: str, new: str) -> None:
        """The old project keeps its name and its days, so that the join can be reversed."""
        self._execute(marks.update().where(marks.c.project == old).values(project=new))
        self._sql("UPDATE reviews SET space = :new WHERE space = :old", old=old, new=new)
        self._sql("UPDATE runs SET project = :new WHERE project = :old", old=old, new=new)

    def move_records(self, ids: Sequence[str], old: str, new: str) -> None:
        """Let the history and the review items of these memories follow them."""
        self._sql("UPDATE history SET space = :new WHERE memory IN :ids", ids=list(ids), new=new)
        self._sql(
            "DELETE FROM reviews WHERE space = :old AND verdict IS NULL AND second IS NOT NULL "
            "AND (first IN :ids) <> (second IN :ids)",
            ids=list(ids),
            old=old,
        )
        self._sql("UPDATE reviews SET space = :new WHERE first IN :ids", ids=list(ids), new=new)

    def inherit(self, old: str, new: str) -> None:
        keys = {old, *self.former_keys(old)} - {new}
        self._insert(marks, [{"mark": f"was:{key}:{new}", "project": new} for key in sorted(keys)])

    def former_keys(self, key: str) -> list[str]:
        """Of the projects that this one was joined with or split from.

        Tombstones and the ids of imported memories are hashed with a project's key, so they cannot be moved.
        """
        query = select(marks.c.mark).where(marks.c.project == key, marks.c.mark.startswith("was:"))
        return sorted({mark.split(":")[1] for mark in self._execute(query).scalars()} - {key})

    def last_seq(self) -> int:
        return int(self._sql("SELECT coalesce(max(seq), 0) FROM memories")[0][0])

    def note_writer(self, key: str, after_seq: int, writer: str) -> None:
        """Record the checkout in which the project's newest memories were written, for a later split."""
        self._sql(
            f"INSERT INTO meta SELECT '{_WRITTEN_IN}' || id, :writer FROM memories "
            "WHERE seq > :after AND space || '' = :key ON CONFLICT DO NOTHING",
            writer=writer,
            after=after_seq,
            key=key,
        )

    def forget_writer(self, memory: str) -> None:
        self._sql("DELETE FROM meta WHERE key = :key", key=_WRITTEN_IN + memory)

    def written_in(self, writer: str) -> list[str]:
        rows = self._sql("SELECT key FROM meta WHERE value = :writer", writer=writer)
        return [key.removeprefix(_WRITTEN_IN) for (key,) in rows]

    def count_personal(self, author: str, key: str | None) -> int:
        """How many global memories this author has, and handoffs in this project."""
        sql = (
            "SELECT count(*) FROM memories WHERE space = :own OR "
            "(space = :key AND kind = 'handoff' AND author = :author)"
        )
        return int(self._sql(sql, own=self._engine.global_space(author), key=key or "", author=author)[0][0])

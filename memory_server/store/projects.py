"""Projects, the marks that identify them, and the days on which they were worked on."""

from collections.abc import Iterable

from sqlalchemy import select

from memory_server.store.engine import Part
from memory_server.store.schema import days, marks, projects


class Projects(Part):
    def names(self) -> dict[str, str]:
        return {row.key: row.name for row in self._run(select(projects).order_by(projects.c.name))}

    def by_marks(self, wanted: Iterable[str] | None = None) -> dict[str, str]:
        query = select(marks) if wanted is None else select(marks).where(self._among(marks.c.mark, wanted))
        return {row.mark: row.project for row in self._run(query)}

    def register(self, key: str, name: str, new_marks: Iterable[str]) -> None:
        """Marks that already lead to a project keep doing so."""
        self._run(self._engine.insert_new(projects), {"key": key, "name": name})
        self._insert(self._engine.insert_new(marks), [{"mark": mark, "project": key} for mark in new_marks])

    def rename(self, key: str, name: str) -> None:
        self._run(projects.update().where(projects.c.key == key).values(name=name))

    def unmark(self, old_marks: Iterable[str]) -> None:
        self._run(marks.delete().where(self._among(marks.c.mark, old_marks)))

    def absorb(self, old: str, new: str) -> None:
        self._run(marks.update().where(marks.c.project == old).values(project=new))
        self._run(projects.delete().where(projects.c.key == old))
        self.add_days((new, day) for day in self.days(old))

    def add_days(self, worked: Iterable[tuple[str, str]]) -> None:
        self._insert(self._engine.insert_new(days), [{"space": s, "day": d} for s, d in sorted(set(worked))])

    def days(self, space: str | None) -> list[str]:
        """Working days in order: of one space, or of any."""
        query = select(days.c.day).distinct().order_by(days.c.day)
        return list(self._run(query.where(days.c.space == space) if space else query).scalars().all())

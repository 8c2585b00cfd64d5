"""Projects, the marks that identify them, and the days on which they were worked on."""

from collections.abc import Iterable

from sqlalchemy import select

from memory_server.store.engine import Part
from memory_server.store.schema import days, marks, projects


class Projects(Part):
    def names(self) -> dict[str, str]:
        return {row.key: row.name for row in self._run(select(projects).order_by(projects.c.name))}

    def by_marks(self, wanted: Iterable[str] | None = None) -> dict[str, str]:
        if wanted is None:
            return dict(self._sql("SELECT mark, project FROM marks"))
        return dict(self._sql("SELECT mark, project FROM marks WHERE mark IN :marks", marks=list(wanted)))

    def register(self, key: str, name: str, new_marks: Iterable[str]) -> None:
        """Marks that already lead to a project keep doing so."""
        self._insert(projects, [{"key": key, "name": name}])
        self._insert(marks, [{"mark": mark, "project": key} for mark in new_marks])

    def rename(self, key: str, name: str) -> None:
        self._run(projects.update().where(projects.c.key == key).values(name=name))

    def unmark(self, old_marks: Iterable[str]) -> None:
        self._run(marks.delete().where(self._among(marks.c.mark, old_marks)))

    def absorb(self, old: str, new: str) -> None:
        self._run(marks.update().where(marks.c.project == old).values(project=new))
        self._run(projects.delete().where(projects.c.key == old))
        self.add_days((new, day) for day in self.days(old))

    def add_days(self, worked: Iterable[tuple[str, str]]) -> None:
        self._insert(days, [{"space": s, "day": d} for s, d in sorted(set(worked))])

    def days(self, space: str | None) -> list[str]:
        """Working days in order: of one space, or of any."""
        sql = f"SELECT DISTINCT day FROM days {'WHERE space = :space' if space else ''} ORDER BY day"
        return [day for (day,) in self._sql(sql, space=space)]

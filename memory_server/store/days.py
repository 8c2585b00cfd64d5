"""Working days, by which memories fade. Those that an import brought are kept apart, so that undo can drop them."""

from collections.abc import Iterable

from memory_server.store.engine import Queries
from memory_server.store.schema import days, imported_days


class WorkingDays(Queries):
    def of(self, space: str | None) -> list[str]:
        """The days of one space, or of any, in order."""
        where = "WHERE space = :space" if space else ""
        sql = f"SELECT day FROM days {where} UNION SELECT day FROM imported_days {where} ORDER BY day"
        return [day for (day,) in self._sql(sql, space=space)]

    def add(self, worked: Iterable[tuple[str, str]]) -> None:
        """Add pairs of a space and a day."""
        self._insert(days, [{"space": space, "day": day} for space, day in sorted(set(worked))])

    def add_imported(self, run: str, worked: Iterable[tuple[str, str]]) -> None:
        rows = [{"space": space, "day": day, "run": run} for space, day in sorted(set(worked))]
        self._insert(imported_days, rows)

    def copy(self, old: str, new: str) -> None:
        """Give one space the days of another as well."""
        self.add((new, day) for (day,) in self._sql("SELECT day FROM days WHERE space = :old", old=old))
        imported = self._sql("SELECT day, run FROM imported_days WHERE space = :old", old=old)
        self._insert(imported_days, [{"space": new, "day": day, "run": run} for day, run in imported])

    def drop(self, space: str, dropped: Iterable[str]) -> None:
        chosen = list(dropped)
        for table in (days, imported_days):
            self._execute(table.delete().where(table.c.space == space, self._among(table.c.day, chosen)))

    def drop_imported(self, run: str) -> set[str]:
        """Drop the days that this run brought. Gives the spaces that had some."""
        dropped = imported_days.delete().where(imported_days.c.run == run)
        return set(self._execute(dropped.returning(imported_days.c.space)).scalars())

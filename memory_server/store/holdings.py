"""The version of each shared memory that a checkout had when it was last looked at."""

from collections.abc import Iterable

from sqlalchemy import select

from memory_server.store.engine import Queries
from memory_server.store.schema import holdings, memories


class Holdings(Queries):
    def versions(self, place: str, ids: Iterable[str]) -> dict[str, str]:
        query = select(holdings).where(self._among(holdings.c.memory, ids), holdings.c.place == place)
        return {row.memory: row.version for row in self._execute(query)}

    def statuses(self, memory: str) -> dict[str, str]:
        """By place."""
        return {
            row.place: row.status
            for row in self._execute(select(holdings).where(holdings.c.memory == memory))
        }

    def drop(self, memory: str, place: str | None = None) -> None:
        where = [holdings.c.place == place] if place else []
        self._execute(holdings.delete().where(holdings.c.memory == memory, *where))

    def drop_place(self, place: str, project: str) -> None:
        """The checkout has left the project, and holds none of its shared memories."""
        theirs = select(memories.c.id).where(memories.c.space == project)
        self._execute(holdings.delete().where(holdings.c.place == place, holdings.c.memory.in_(theirs)))

    def set(self, memory: str, place: str, version: str, status: str) -> None:
        self.drop(memory, place)
        self._execute(
            holdings.insert(), {"memory": memory, "place": place, "version": version, "status": status}
        )

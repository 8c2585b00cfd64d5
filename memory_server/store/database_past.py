"""The past in PostgreSQL, where all of one person's machines share it."""

import socket
from pathlib import Path

from memory_server.memory import digest
from memory_server.store import Store
from memory_server.store.database import Database
from memory_server.store.past import PastStore


class DatabasePast(PastStore):
    """The same queries on another database. The server looks after its files, so none can be missing or damaged."""

    def __init__(self, home: Path, database: Database, store: Store) -> None:
        super().__init__(home)
        self.database, self._store = database, store
        self._has_looked_for_released = True  # They arrive by way of past.db.

    def of_this_machine(self, key: str) -> str:
        return f"{key} {digest(socket.gethostname(), str(self.home))}"

    def writers_with(self, writer: str) -> list[str]:
        with self._store.read() as tx:
            own = tx.projects.member(writer)
            members = tx.projects.members(own.project) if own else []
        return sorted({writer, *(member.writer for member in members)})

    def open(self) -> None:
        return None

    def backup_if_lost(self) -> None:
        return None

    def fault(self, seconds: float) -> None:
        return None

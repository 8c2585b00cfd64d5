"""The file past.db. It stays on this machine, and is in no backup or export."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memory_server.errors import StoreError
from memory_server.store import IndexedTransaction
from memory_server.store.connections import Connection
from memory_server.store.documents import DocumentIndex
from memory_server.store.engine import LOCK_SECONDS, Engine
from memory_server.store.episodes import Bookmarks, Episodes
from memory_server.store.schema import PAST
from memory_server.store.sqlite import SqliteEngine


class _PastEngine(SqliteEngine):
    """The past can be learned again, so it is neither backed up nor missed when it is gone."""

    schema = PAST

    def _before_creating(self) -> None:
        for suffix in ("-wal", "-shm"):
            Path(self.location + suffix).unlink(missing_ok=True)

    def _before_migrating(self) -> None:
        pass

    def damaged(self, cause: str) -> StoreError:
        return StoreError(
            f"The past in {self.location} is damaged ({cause}). It holds no memories. Delete that file and run "
            "`memserver learn`, which also brings back what was purged from it."
        )


class PastTransaction(IndexedTransaction):
    """The queries of one transaction on the past."""

    def __init__(self, engine: Engine, connection: Connection) -> None:
        super().__init__(engine, connection)
        self.index = DocumentIndex(engine, connection)
        self.episodes = Episodes(engine, connection)
        self.bookmarks = Bookmarks(engine, connection)


class PastStore:
    """The episodes of every project. The file is created by the first transaction."""

    def __init__(self, home: Path) -> None:
        self.engine = _PastEngine(home)

    def exists(self) -> bool:
        """Whether the file has been created."""
        return self.engine.exists()

    def scrub(self) -> None:
        """Rewrite the file so that nothing deleted remains in it."""
        with self.write() as tx:
            tx.index.compact()
        self.engine.scrub()

    @contextmanager
    def read(self) -> Iterator[PastTransaction]:
        """Open a transaction that sees one consistent state. It never waits for a writer."""
        with self.engine.reading() as connection:
            yield PastTransaction(self.engine, connection)

    @contextmanager
    def write(self, *, durable: bool = False, wait: float = LOCK_SECONDS) -> Iterator[PastTransaction]:
        """Open a transaction that commits all or nothing. It survives a killed process, and if `durable` a power cut."""
        with self.engine.writing(None, durable, wait) as connection:
            yield PastTransaction(self.engine, connection)

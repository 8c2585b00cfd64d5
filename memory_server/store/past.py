"""The past, with episodes and conversation records. It is the file past.db, unless database_past.py takes its place."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from memory_server.errors import BadFile, Damaged, Locked, StoreError
from memory_server.memory import digest
from memory_server.store import IndexedTransaction, past_tables, released_records, tables
from memory_server.store.conversations import Conversations, Record, StoredConversation
from memory_server.store.database import LOCK_SECONDS, Database
from memory_server.store.episodes import Bookmarks, Episodes
from memory_server.store.queries.documents import DocumentIndex
from memory_server.store.schema import PAST
from memory_server.store.sqlite import backup_folder
from memory_server.store.sqlite.database import SqliteDatabase
from memory_server.store.sqlite.driver import quick_damage
from memory_server.store.sqlite.faults import damaged
from memory_server.system.files import replace_file
from memory_server.system.repository import read_small

#: A file in the home folder. It names the backup that holds a past which went missing, until that is restored.
_MISSING = "past-missing"
#: Another. It says what damage a backup found, which the quick check at a conversation's start may not reach.
_DAMAGE_FOUND = "past-damaged"


class _PastDatabase(SqliteDatabase):
    def _before_creating(self) -> None:
        """Recording goes on when the file is missing, and the user is told how to get the rest back."""
        for suffix in ("-wal", "-shm"):
            Path(self.location + suffix).unlink(missing_ok=True)
        (self._home / _DAMAGE_FOUND).unlink(missing_ok=True)
        if not _noted_backup(self._home) and (backup := backup_folder.latest_with(self._home, PAST.file)):
            replace_file(self._home / _MISSING, backup.name.encode(), private=True)

    @contextmanager
    def writing(self, spaces: Sequence[str] | None, durable: bool, wait: float) -> Iterator[sa.Connection]:
        with super().writing(spaces, durable, wait) as connection:
            # Records expire without the file being rewritten, so what is deleted must be overwritten.
            connection.exec_driver_sql("PRAGMA secure_delete = ON").close()
            yield connection


def _noted_backup(home: Path) -> Path | None:
    backup = home / "backups" / read_small(home / _MISSING)
    return backup if backup.is_file() else None


class PastTransaction(IndexedTransaction):
    """The queries of one transaction on the past."""

    def __init__(self, database: Database, connection: sa.Connection) -> None:
        super().__init__(database, connection)
        self.index = DocumentIndex(database, connection)
        self.episodes = Episodes(database, connection)
        self.bookmarks = Bookmarks(database, connection)
        self.conversations = Conversations(database, connection)


class PastStore:
    """The episodes and recorded conversations of every project. The file is created by the first transaction."""

    def __init__(self, home: Path) -> None:
        self.database: Database = _PastDatabase(home, PAST)
        self.home = home
        self._released_records = home / released_records.FILE
        self._has_looked_for_released = self._is_in_use = False
        self._released_fault: str | None = None
        self._failure: str | None = None

    def out_of_reach(self, failure: StoreError) -> Self:
        """The same past for one who cannot wait for it again. Each transaction fails at once."""
        away = copy(self)
        away._failure = str(failure)
        return away

    def of_this_machine(self, key: str) -> str:
        """The key in `meta` for a fact that holds on this machine only."""
        return key

    def writers_with(self, writer: str) -> list[str]:
        """The clones of this one's project, as far as the past can find them out by itself."""
        return [writer]

    def exists(self) -> bool:
        """Whether there is anything to read. A transaction would create the file."""
        return self.database.exists() or self._released_records.exists()

    def is_in_use(self) -> bool:
        """Whether it holds more than conversation records, which hooks keep even while the past is off."""
        if not self.database.exists():
            return False
        if self._is_in_use:
            return True
        kept = tables.meta, past_tables.episodes, past_tables.bookmarks, past_tables.purged
        with suppress(StoreError), self.read() as tx:
            query = sa.select(*(table.select().exists() for table in kept))
            self._is_in_use = any(tx.connection.execute(query).one())
            return self._is_in_use
        return True  # Whoever goes on to use it meets the fault.

    def open(self) -> None:
        """Create or migrate the file now, which the first transaction would do. Any fault but a lock is left to that one."""
        try:
            with self.read():
                pass
        except Locked:
            raise
        except StoreError:
            return

    def close(self) -> None:
        """Close the idle connections."""
        self.database.close()

    def check(self) -> None:
        """Read the whole file, and raise `Damaged` if it is."""
        with self.read() as tx:
            faults = self.database.check(tx.connection)
        if faults:
            raise damaged(self.home / PAST.file, faults[0])

    def backup_if_lost(self) -> Path | None:
        """The backup that holds the past from before it went missing, if it did."""
        noted = _noted_backup(self.home)
        return noted if noted or self.database.exists() else backup_folder.latest_with(self.home, PAST.file)

    def note_damage(self, damage: Damaged | None) -> None:
        """Keep what a backup found, for `fault`."""
        if damage:
            replace_file(self.home / _DAMAGE_FOUND, str(damage).encode(), private=True)
        else:
            (self.home / _DAMAGE_FOUND).unlink(missing_ok=True)

    def note_restored(self) -> None:
        """The past is whole again."""
        (self.home / _MISSING).unlink(missing_ok=True)
        self.note_damage(None)

    def fault(self, seconds: float) -> str | None:
        """Says so, with the way back, if the past went missing or a check of so many seconds finds damage."""
        path = self.home / PAST.file
        if self.database.exists():
            if cause := quick_damage(path, seconds) if path.stat().st_size else "the file is empty":
                return str(damaged(path, cause))
            if found := read_small(self.home / _DAMAGE_FOUND):
                return found
        if backup := self.backup_if_lost():
            return (
                f"The past {path} went missing. `memserver backup --restore latest --past` brings it back; "
                f"if you do not want that, delete {backup}."
            )
        with suppress(StoreError):
            self._take_in_released_records()
        return self._released_fault

    def _take_in_released_records(self) -> None:
        """Move an earlier release's conversations.db in. If that is interrupted, the next process goes on with it."""
        self._released_fault = None
        if self._released_records.exists():
            try:
                for conversation, records in released_records.read(self._released_records):
                    with self._writing(True, LOCK_SECONDS) as tx:
                        move_in(tx, conversation, records)
                released_records.delete(self._released_records)
            except BadFile as error:  # If the file is gone, another process has just finished the move.
                self._released_fault = str(error) if self._released_records.exists() else None
        self._has_looked_for_released = True

    def scrub(self) -> None:
        """Rewrite the file so that nothing deleted remains in it."""
        with self.write() as tx:
            tx.index.compact()
        self.database.scrub()

    @contextmanager
    def read(self) -> Iterator[PastTransaction]:
        """Open a transaction that sees one consistent state. It never waits for a writer."""
        self._prepare()
        with self.database.reading() as connection:
            yield PastTransaction(self.database, connection)

    def write(
        self, *, durable: bool = False, wait: float = LOCK_SECONDS
    ) -> AbstractContextManager[PastTransaction]:
        """Open a transaction that commits all or nothing. It survives a killed process, and if `durable` a power cut."""
        self._prepare()
        return self._writing(durable, wait)

    def _prepare(self) -> None:
        if self._failure:
            raise StoreError(self._failure)
        if not self._has_looked_for_released:
            self._take_in_released_records()

    @contextmanager
    def _writing(self, durable: bool, wait: float) -> Iterator[PastTransaction]:
        with self.database.writing(None, durable, wait) as connection:
            yield PastTransaction(self.database, connection)


def move_in(tx: PastTransaction, conversation: StoredConversation, records: list[Record]) -> None:
    """Add the records that are later than those of an earlier move, which may have been purged since.

    There is an earlier move if the file could not be deleted, or if a release that still runs has made it again.
    """
    key = f"moved until {digest(conversation.id)}"
    until, stored = tx.meta.get(key) or "", tx.conversations.get(conversation.id) or conversation
    tx.conversations.save(replace(stored, at=max(stored.at, conversation.at)))
    tx.conversations.add([record for record in records if record.at > until])
    tx.conversations.share_turns(conversation.id)
    tx.meta.set(key, max([until, *(record.at for record in records)]))

"""The tables of conversations.db, and the migrations between their versions."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from memory_server.errors import StoreError
from memory_server.text.redact import redact
from memory_server.text.speakers import SPEAKERS, split_by_speaker


def _create_tables(connection: Any) -> None:
    for statement in (
        "CREATE TABLE conversations (id TEXT PRIMARY KEY, project TEXT, client TEXT, at TEXT, state TEXT)",
        "CREATE TABLE records (conversation TEXT, at TEXT, kind TEXT, occasion TEXT, text TEXT)",
        "CREATE INDEX records_by_conversation ON records (conversation, kind)",
        "CREATE TABLE last_known (place TEXT PRIMARY KEY, rules TEXT)",
    ):
        connection.execute(statement)


def _add_speakers(connection: Any) -> None:
    """Give each record its speaker. One prompt may become several records, so the table is copied.

    A server that still writes the five columns of version 1 gets an error, and its transaction rolls back.
    """
    connection.execute(
        "CREATE TABLE with_speakers "
        "(conversation TEXT, at TEXT, kind TEXT, occasion TEXT, text TEXT, speaker TEXT NOT NULL)"
    )
    connection.executemany("INSERT INTO with_speakers VALUES (?, ?, ?, ?, ?, ?)", _attributed(connection))
    connection.execute("DROP TABLE records")
    connection.execute("ALTER TABLE with_speakers RENAME TO records")
    connection.execute("CREATE INDEX records_by_conversation ON records (conversation, kind)")


def _attributed(connection: Any) -> Iterator[tuple[str, ...]]:
    for conversation, at, kind, occasion, text in connection.execute("SELECT * FROM records ORDER BY rowid"):
        text = redact(text)  # Version 1 knew fewer forms of secret, and left some kinds of record out.
        if kind == "prompt":
            for passage in split_by_speaker(text):
                yield conversation, at, passage.kind, occasion, passage.text, passage.speaker
        else:
            yield conversation, at, kind, occasion, text, SPEAKERS[kind]


def _add_writers_and_schedules(connection: Any) -> None:
    """Version 1 did not record a conversation's checkout, so its project's key stands in as the writer."""
    for statement in (
        "ALTER TABLE conversations ADD COLUMN writer TEXT",
        "UPDATE conversations SET writer = project",
        "CREATE INDEX conversations_by_writer ON conversations (writer, project)",
        "CREATE INDEX conversations_by_time ON conversations (at)",
        "CREATE TABLE schedules (prompt_key TEXT, conversation TEXT, folder TEXT, durable INTEGER, "
        "PRIMARY KEY (prompt_key, conversation, folder, durable))",
        "CREATE TRIGGER schedules_expire AFTER DELETE ON conversations "
        "BEGIN DELETE FROM schedules WHERE conversation = old.id; END",
    ):
        connection.execute(statement)


def _version_2(connection: Any) -> None:
    _add_speakers(connection)
    _add_writers_and_schedules(connection)


#: The file's version is how many of these it has had.
_MIGRATIONS: tuple[Callable[[Any], None], ...] = (_create_tables, _version_2)


def _version(connection: Any, path: Path) -> int:
    version = int(connection.execute("PRAGMA user_version").fetchone()[0])
    if version > len(_MIGRATIONS):
        raise StoreError(
            f"The conversation records in {path} were written by a newer memory-server, "
            "and were left as they are. Upgrade this one."
        )
    return version


def bring_up_to_date(connection: Any, path: Path) -> None:
    """Run the migrations that the file lacks, all in one transaction."""
    version = _version(connection, path)
    if version == len(_MIGRATIONS):
        return
    if version == 0:
        connection.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;")
    connection.execute("BEGIN IMMEDIATE")
    # Another process may have migrated while this one waited for the lock.
    for migrate in _MIGRATIONS[_version(connection, path) :]:
        migrate(connection)
    connection.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")
    connection.execute("COMMIT")
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

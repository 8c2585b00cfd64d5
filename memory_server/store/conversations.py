"""Conversation records: what the user typed and the agent was told.

They are not memories. They stay on this machine in a file of their own, outside backups and exports.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_server.errors import StoreError
from memory_server.files import private_file
from memory_server.store.driver import sqlite
from memory_server.text.escape import storable

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS conversations (id TEXT PRIMARY KEY, project TEXT, client TEXT, at TEXT, state TEXT);
CREATE TABLE IF NOT EXISTS records (conversation TEXT, at TEXT, kind TEXT, occasion TEXT, text TEXT);
CREATE INDEX IF NOT EXISTS records_by_conversation ON records (conversation, kind);
CREATE TABLE IF NOT EXISTS last_known (place TEXT PRIMARY KEY, rules TEXT);
PRAGMA user_version = 1;
COMMIT;
"""


@dataclass(frozen=True)
class Record:
    conversation: str
    at: str
    #: prompt, injection, denial, question or summary
    kind: str
    occasion: str
    text: str


@dataclass(frozen=True)
class Overview:
    id: str
    client: str
    at: str
    opening: str
    injections: int
    denials: int
    summaries: int
    #: Of all that the agent was told.
    bytes: int


class Ledger:
    """One transaction on the file."""

    def __init__(self, connection: Any) -> None:
        self._run = connection.execute

    def state(self, conversation: str) -> dict[str, Any]:
        row = self._run("SELECT state FROM conversations WHERE id = ?", [conversation]).fetchone()
        return dict(json.loads(row[0])) if row else {}

    def save(
        self, conversation: str, project: str | None, client: str, at: str, state: dict[str, Any]
    ) -> None:
        self._run(
            "INSERT INTO conversations VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
            "SET project = coalesce(excluded.project, project), at = excluded.at, state = excluded.state",
            [conversation, project, client, at, storable(json.dumps(state, ensure_ascii=False))],
        )

    def add(self, record: Record) -> None:
        self._run("INSERT INTO records VALUES (?, ?, ?, ?, ?)", list(map(storable, vars(record).values())))

    def records(self, conversation: str, kind: str | None = None) -> list[Record]:
        sql = "SELECT * FROM records WHERE conversation = ? AND kind = coalesce(?, kind) ORDER BY rowid"
        return [Record(*row) for row in self._run(sql, [conversation, kind])]

    def overviews(self, project: str | None, limit: int = 200) -> list[Overview]:
        sql = """
            SELECT id, client, c.at,
                coalesce((SELECT text FROM records WHERE conversation = id AND kind = 'prompt' ORDER BY rowid), ''),
                total(kind = 'injection'), total(kind = 'denial'), total(kind = 'summary'),
                total(length(CAST(text AS BLOB)) * (kind IN ('injection', 'denial')))
            FROM conversations c LEFT JOIN records ON conversation = id
            WHERE project IS ? GROUP BY id ORDER BY c.at DESC LIMIT ?"""
        rows = self._run(sql, [project, limit])
        return [Overview(*row[:4], *map(int, row[4:])) for row in rows]

    def last_known(self, place: str) -> str | None:
        row = self._run("SELECT rules FROM last_known WHERE place = ?", [place]).fetchone()
        return row[0] if row else None

    def set_last_known(self, place: str, rules: str) -> None:
        if self.last_known(place) != rules:
            self._run("INSERT OR REPLACE INTO last_known VALUES (?, ?)", [place, rules])

    def expire(self, before: str) -> int:
        """Whole conversations, by when they were last active. Gives how many."""
        self._run(
            "DELETE FROM records WHERE conversation IN (SELECT id FROM conversations WHERE at < ?)", [before]
        )
        return int(self._run("DELETE FROM conversations WHERE at < ?", [before]).rowcount)

    def erase(self, ids: Iterable[str], texts: Iterable[str]) -> None:
        """Remove every trace of these memories. A record that cites one may hold any part of it."""
        for key in ids:
            self._run("UPDATE records SET text = '(purged)' WHERE instr(text, ?)", [f"[{key}]"])
        for text in texts:
            self._run("UPDATE records SET text = replace(text, ?1, '(purged)') WHERE instr(text, ?1)", [text])
            self._run(
                "UPDATE conversations SET state = '{}' WHERE instr(state, ?)",
                [json.dumps(text, ensure_ascii=False)[1:-1]],
            )
        self._run("DELETE FROM last_known")


class Conversations:
    def __init__(self, home: Path) -> None:
        self._path = home / "conversations.db"
        self._keeper: Any = None

    def exists(self) -> bool:
        return self._path.exists()

    def _connect(self, wait: float) -> Any:
        path = private_file(self._path)
        connection = sqlite.connect(path, timeout=wait, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = NORMAL")
        if not connection.execute("PRAGMA user_version").fetchone()[0]:
            connection.executescript(_SCHEMA)
        return connection

    @contextmanager
    def _connection(self, wait: float) -> Iterator[Any]:
        try:
            # While one connection stays open, closing the others costs no checkpoint.
            self._keeper = self._keeper or self._connect(wait)
            with closing(self._connect(wait)) as connection:
                yield connection
        except (sqlite.Error, OSError) as error:
            raise StoreError(
                f"The conversation records in {self._path} cannot be used ({error}). "
                "If this lasts, delete that file; it holds no memories."
            ) from error

    @contextmanager
    def open(self, *, write: bool = False, wait: float = 5) -> Iterator[Ledger]:
        with self._connection(wait) as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield Ledger(connection)
            connection.execute("COMMIT")

    def scrub(self) -> None:
        with self._connection(10) as connection:
            connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
            self._keeper = None

"""Conversation records: what was said, and by whom.

They are not memories. They stay on this machine in a file of their own, outside backups and exports.
Every text is redacted here, as it is written.
"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

from memory_server.errors import StoreError
from memory_server.store.conversation_schema import bring_up_to_date
from memory_server.store.driver import sqlite
from memory_server.system.files import private_file
from memory_server.text.escape import storable
from memory_server.text.redact import redact
from memory_server.text.speakers import Speaker

#: The occasion of a record that a fork took over from its parent.
BEFORE_FORK = "before fork"
_RECORD_COLUMNS = "conversation, records.at, kind, occasion, text, speaker"


@dataclass(frozen=True)
class Record:
    conversation: str
    at: str
    #: One of the kinds in `text.speakers`.
    kind: str
    occasion: str
    text: str
    speaker: Speaker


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


def _cleaned(text: str) -> str:
    return redact(storable(text))


def _strings(value: Any) -> Iterator[str]:
    """Every string in a JSON-like value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _strings(item)


def _cleaned_json(value: Any, stored: str | None) -> str:
    """The value as JSON, with its strings redacted.

    Each hook saves a value that is nearly the `stored` one, so only strings that are new to it are searched.
    """
    text = json.dumps(value, ensure_ascii=False)
    if text == stored:
        return text
    new = set(_strings(value)).difference(_strings(json.loads(stored or "null")))
    changed = {string: cleaned for string in new if (cleaned := _cleaned(string)) != string}

    def swap(item: Any) -> Any:
        if isinstance(item, dict):
            return {swap(key): swap(inner) for key, inner in item.items()}
        return list(map(swap, item)) if isinstance(item, list | tuple) else changed.get(item, item)

    return json.dumps(swap(value), ensure_ascii=False) if changed else text


class ConversationTransaction:
    """One transaction on the file."""

    def __init__(self, connection: Any) -> None:
        self._execute = connection.execute

    def _value(self, sql: str, *parameters: str | None) -> str | None:
        row = self._execute(sql, parameters).fetchone()
        return row[0] if row else None

    def _stored_state(self, conversation: str) -> str | None:
        return self._value("SELECT state FROM conversations WHERE id = ?", conversation)

    def state(self, conversation: str) -> dict[str, Any]:
        return dict(json.loads(self._stored_state(conversation) or "{}"))

    def states(self) -> Iterator[tuple[str, str | None, dict[str, Any]]]:
        """The id, the project and the state of every conversation. The caller may write meanwhile."""
        for key, project, state in self._execute("SELECT id, project, state FROM conversations").fetchall():
            yield key, project, json.loads(state)

    def add_schedule(self, prompt_key: str, conversation: str, folder: str, *, durable: bool) -> None:
        """Note that the agent scheduled a prompt. The note expires with the conversation."""
        values = [prompt_key, conversation, folder, durable]
        self._execute("INSERT OR IGNORE INTO schedules VALUES (?, ?, ?, ?)", values)

    def schedules(self, prompt_key: str) -> list[tuple[str, str, bool]]:
        """Each conversation that scheduled this prompt, its folder, and whether the job is durable."""
        sql = "SELECT conversation, folder, durable FROM schedules WHERE prompt_key = ?"
        return [(key, folder, bool(durable)) for key, folder, durable in self._execute(sql, [prompt_key])]

    def set_state(self, conversation: str, state: dict[str, Any]) -> None:
        """Replace the state of a conversation, without counting it as active."""
        text = _cleaned_json(state, self._stored_state(conversation))
        self._execute("UPDATE conversations SET state = ? WHERE id = ?", [text, conversation])

    def save(
        self,
        conversation: str,
        project: str | None,
        client: str,
        at: str,
        state: dict[str, Any],
        writer: str | None = None,
    ) -> None:
        """`writer` stands for the checkout in which the conversation is held."""
        text = _cleaned_json(state, self._stored_state(conversation))
        self._execute(
            "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
            "SET project = coalesce(excluded.project, project), at = excluded.at, state = excluded.state, "
            "writer = coalesce(excluded.writer, writer)",
            [conversation, project, client, at, text, writer],
        )

    def add(self, record: Record) -> None:
        values = astuple(replace(record, text=_cleaned(record.text)))
        self._execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", values)

    def records(self, conversation: str, kind: str | None = None) -> list[Record]:
        """A conversation's records in order. Those of the kind "prompt" hold only what the user typed.

        What a fork took over comes first. Asking for a kind leaves that out, as it was said elsewhere.
        """
        sql = f"""
            SELECT {_RECORD_COLUMNS} FROM records
            WHERE conversation = ?1 AND (?2 IS NULL OR (kind = ?2 AND occasion != ?3))
            ORDER BY occasion != ?3, rowid"""
        return [Record(*row) for row in self._execute(sql, [conversation, kind, BEFORE_FORK])]

    def every_record(self) -> list[tuple[int, str | None, Record]]:
        """Each record with its row id and the project of its conversation."""
        sql = f"SELECT records.rowid, project, {_RECORD_COLUMNS} FROM records LEFT JOIN conversations ON id = conversation"
        return [(row_id, project, Record(*fields)) for row_id, project, *fields in self._execute(sql)]

    def rewrite(self, row_id: int, text: str) -> None:
        """Replace the text of a record that `every_record` gave in this transaction."""
        self._execute("UPDATE records SET text = ? WHERE rowid = ?", [_cleaned(text), row_id])

    def projects_by_writer(self) -> list[tuple[str, str | None]]:
        """Each writer, with each project that its conversations are listed under."""
        return list(
            self._execute("SELECT DISTINCT writer, project FROM conversations WHERE writer IS NOT NULL")
        )

    def move(self, writer: str, project: str) -> None:
        """Give the conversations of one checkout to a project."""
        self._execute("UPDATE conversations SET project = ? WHERE writer = ?", [project, writer])

    def overviews(self, project: str | None, limit: int = 200) -> list[Overview]:
        sql = """
            SELECT id, client, c.at,
                coalesce((SELECT text FROM records WHERE conversation = id AND kind = 'prompt' ORDER BY rowid), ''),
                total(kind = 'injection'), total(kind = 'denial'), total(kind = 'summary'),
                total(length(CAST(text AS BLOB)) * (kind IN ('injection', 'denial')))
            FROM conversations c LEFT JOIN records ON conversation = id
            WHERE project IS ? GROUP BY id ORDER BY c.at DESC LIMIT ?"""
        rows = self._execute(sql, [project, limit])
        return [Overview(*row[:4], *map(int, row[4:])) for row in rows]

    def _stored_rules(self, place: str) -> str | None:
        return self._value("SELECT rules FROM last_known WHERE place = ?", place)

    def last_known(self, place: str) -> list[Any]:
        """The rules that held in this checkout when the database server last answered."""
        return list(json.loads(self._stored_rules(place) or "[]"))

    def set_last_known(self, place: str, rules: list[Any]) -> None:
        stored = self._stored_rules(place)
        if (text := _cleaned_json(rules, stored)) != stored:
            self._execute("INSERT OR REPLACE INTO last_known VALUES (?, ?)", [place, text])

    def forget_last_known(self) -> None:
        """Drop every checkout's copy of its rules. The next hook that reaches the server makes a new one."""
        self._execute("DELETE FROM last_known")

    def expire(self, before: str) -> int:
        """Whole conversations, by when they were last active. Gives how many."""
        self._execute(
            "DELETE FROM records WHERE conversation IN (SELECT id FROM conversations WHERE at < ?)", [before]
        )
        return int(self._execute("DELETE FROM conversations WHERE at < ?", [before]).rowcount)


class ConversationStore:
    def __init__(self, home: Path) -> None:
        self._path = home / "conversations.db"
        self._keeper: Any = None

    def exists(self) -> bool:
        return self._path.exists()

    def _connect(self, wait: float) -> Any:
        path = private_file(self._path)
        connection = sqlite.connect(path, timeout=wait, isolation_level=None, check_same_thread=False)
        try:
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = ON")
            bring_up_to_date(connection, path)
        except BaseException:
            connection.close()  # This also rolls a migration back.
            raise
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
    def open(self, *, write: bool = False, wait: float = 5) -> Iterator[ConversationTransaction]:
        with self._connection(wait) as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield ConversationTransaction(connection)
            connection.execute("COMMIT")

    def scrub(self) -> None:
        with self._connection(10) as connection:
            connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
            self._keeper = None

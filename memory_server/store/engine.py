"""What a database engine must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table

from memory_server.store.schema import REPEATABLE

LOCK_SECONDS = 60.0
GLOBAL = "global"


class Engine(ABC):
    #: Where the store is, fit to show: never with a password.
    location: str
    #: Queries for what the two indexes hold: each document, and each passage with its shelf.
    keyword_entries: str
    bit_entries: str
    #: The vector index gives no room back until it is made anew.
    keeps_deleted_bits = False

    def __init__(self) -> None:
        #: Counts of common terms, which are slow to take and slow to change. See Search.frequencies.
        self.common_terms: dict[str, tuple[int, int]] = {}

    @abstractmethod
    def global_space(self, author: str | None) -> str:
        """The space that holds this author's global memories."""

    def exists(self) -> bool:
        """False where opening the store would first have to create it."""
        return True

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def writing(
        self, spaces: Sequence[str] | None, durable: bool, wait: float
    ) -> AbstractContextManager[Connection]: ...

    def take_turn(self, connection: Connection, name: str) -> None:  # noqa: B027
        """Wait for writers in other spaces that do the same. With a single writer there are none."""

    @abstractmethod
    def lease(self, name: str) -> AbstractContextManager[bool]:
        """True in one process at a time. A holder that dies gives it up at once."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def among(self, column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
        """IN, as one parameter, so that any number of values fits and the statement is compiled once."""

    @abstractmethod
    def direct(
        self, connection: Connection, sql: str, values: Mapping[str, Any] | list[dict[str, Any]]
    ) -> list[Any]:
        """Run portable SQL on the driver: once, or for each of a list. `IN :name` takes a list.

        Building a statement with SQLAlchemy costs several times what running it does, so the few that every
        tool call and hook needs go this way.
        """

    # The keyword index holds tokens: terms prefixed with their shelf.

    @abstractmethod
    def add_keywords(self, connection: Connection, rows: Sequence[tuple[int, list[str]]]) -> None: ...

    @abstractmethod
    def remove_keywords(self, connection: Connection, seqs: Sequence[int]) -> None: ...

    @abstractmethod
    def reset_keywords(self, connection: Connection) -> None: ...

    @abstractmethod
    def count_keywords(self, connection: Connection, tokens: Sequence[str]) -> dict[str, int]:
        """How many documents hold each token."""

    @abstractmethod
    def match_keywords(
        self, connection: Connection, weights: Mapping[str, float], limit: int, within: Sequence[int] | None
    ) -> list[int]:
        """The documents that best match any of the tokens."""

    # The vector index holds the sign bits of each passage's vector.

    @abstractmethod
    def reset_bits(self, connection: Connection, width: int | None) -> None:
        """Drop the index and, given a width, make an empty one."""

    @abstractmethod
    def add_bits(self, connection: Connection, rows: Sequence[tuple[int, int, bytes]]) -> None:
        """Rows of passage, shelf and bits."""

    @abstractmethod
    def remove_bits(self, connection: Connection, passages: Sequence[int]) -> None: ...

    @abstractmethod
    def nearest_bits(
        self, connection: Connection, shelf: int, bits: bytes, limit: int, within: Sequence[int] | None
    ) -> list[int]:
        """The passages at the least Hamming distance."""

    # Care of the store as a whole.

    @abstractmethod
    def check(self, connection: Connection) -> list[str]:
        """What the database itself finds wrong."""

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def backup(self, label: str, target: Path | None = None) -> Path | None:
        """Copy the store. None if the engine leaves backups to its own tools."""

    @abstractmethod
    def reclaim(self) -> None:
        """Give free space back, without holding up writers."""

    @abstractmethod
    def scrub(self) -> None:
        """Rewrite the store so that nothing deleted remains in it."""


class Queries:
    """A group of queries in one transaction."""

    def __init__(self, engine: Engine, connection: Connection) -> None:
        self._engine = engine
        self._connection = connection
        self._among = engine.among
        self._execute = connection.execute

    def _sql(self, sql: str, **values: Any) -> list[Any]:
        return self._engine.direct(self._connection, sql, values)

    def _insert(self, table: Table, rows: list[dict[str, Any]]) -> None:
        """In the tables that allow it, a row whose key exists is skipped."""
        if rows:
            names = '", "'.join(rows[0])
            sql = f'INSERT INTO {table.name} ("{names}") VALUES (:{", :".join(rows[0])})'
            self._engine.direct(
                self._connection, sql + " ON CONFLICT DO NOTHING" * (table in REPEATABLE), rows
            )

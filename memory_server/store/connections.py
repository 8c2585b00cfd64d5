"""Reusing connections."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, NullPool, create_engine


def driver(connection: Connection) -> Any:
    """The driver's own connection. Transactions begin and end on it, in each engine's own words."""
    return connection.connection.driver_connection


class Connections:
    """A tool call has half a dozen transactions, and a trip to SQLAlchemy's pool costs more than most of them."""

    def __init__(self, dialect: str, connect: Callable[[], Any], kept: int, **options: Any) -> None:
        self._engine = create_engine(
            dialect, creator=connect, poolclass=NullPool, hide_parameters=True, **options
        )
        self._kept = kept
        self._idle: list[Connection] = []

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        """What is not committed is rolled back. After an error the connection is not used again."""
        idle = self._idle
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._engine.connect()
        sound = False
        try:
            yield connection
            driver(connection).rollback()
            sound = True
        finally:
            if sound and idle is self._idle and len(idle) < self._kept:
                idle.append(connection)
            else:
                connection.invalidate()

    def close(self) -> None:
        idle, self._idle = self._idle, []
        while idle:
            idle.pop().invalidate()

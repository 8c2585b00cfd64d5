"""What every group of queries is built from.

Building a statement takes several times as long as running it. So one that every call runs is a constant, with
`among` and `bindparam` for its values.
"""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators

from memory_server.store.database import Database

_TEXTS, _NUMBERS = (sa.JSON().with_variant(sa.ARRAY(item), "postgresql") for item in (sa.Text, sa.BigInteger))
_IN: operators.custom_op[bool] = operators.custom_op("IN", precedence=5, is_comparison=True)


class InList(sa.BinaryExpression[bool]):
    """The condition that a value is in a list, which is one parameter however long. Each database has its own SQL for it."""

    inherit_cache = True


def _list_type(column: sa.ColumnElement[Any]) -> sa.JSON:
    return _TEXTS if isinstance(column.type, sa.String) else _NUMBERS


def among(column: sa.ColumnElement[Any], parameter: str) -> InList:
    """The condition `column IN :parameter`, for a statement that is built once and is given a list when it runs."""
    return InList(column, sa.bindparam(parameter, type_=_list_type(column)), _IN, sa.Boolean())


def unindexed(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """The column's value as an expression, which keeps the query planner from choosing an index on that column.

    The planner has no statistics, so it cannot know that a whole space is far more rows than a list of ids.
    """
    return column + sa.literal_column("''" if isinstance(column.type, sa.String) else "0", column.type)


class Queries:
    """A group of queries in one transaction.

    Building a statement takes several times as long as running it. So those that every call runs are constants.
    """

    def __init__(self, database: Database, connection: sa.Connection) -> None:
        self._database = database
        self._connection = connection

    def _among(self, column: sa.ColumnElement[Any], values: Iterable[Any]) -> sa.ColumnElement[bool]:
        """The condition `column IN values`, for any number of values."""
        if not (items := list(values)):
            return sa.false()
        return InList(column, sa.bindparam(None, items, _list_type(column)), _IN, sa.Boolean())

    def _execute(self, statement: sa.Executable, values: Any = None) -> sa.CursorResult[*tuple[Any, ...]]:
        return self._connection.execute(statement, values)

    def _column(self, query: sa.Executable, values: Any = None) -> list[Any]:
        """The first column of each row."""
        return list(self._execute(query, values).scalars().all())

    def _count(self, source: sa.FromClause, *conditions: sa.ColumnElement[bool]) -> int:
        return int(
            self._execute(sa.select(sa.func.count()).select_from(source).where(*conditions)).scalar_one()
        )

    def _insert(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self._execute(table.insert(), rows)

    def _insert_or_skip(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        """Insert the rows whose keys are new."""
        if rows:
            self._execute(self._database.insert(table).on_conflict_do_nothing(), rows)

    def _insert_or_replace(self, table: sa.Table, row: dict[str, Any]) -> None:
        """Insert a row, or give its values to the one that has its primary key."""
        key = table.primary_key.columns.keys()
        others = {name: value for name, value in row.items() if name not in key}
        self._execute(
            self._database.insert(table).values(row).on_conflict_do_update(index_elements=key, set_=others)
        )

"""The table definitions agree with what the migrations make."""

import inspect
import re
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from support.harness import REPOSITORY

from memory_server.app import App
from memory_server.settings import load_settings
from memory_server.store import past_tables, schema, tables
from memory_server.store.past import PastStore

# What only one engine has, and Alembic's table.
UNDEFINED = re.compile(r"(keywords|bits)(_.*)?|vocabulary|memory_logins|alembic_version")


def condition(index_options, dialect):
    return str(index_options.get(f"{dialect}_where", "")).strip("()").removesuffix("None")


def assert_agreement(connection, metadata):
    options = {"include_name": lambda name, kind, _: not (kind == "table" and UNDEFINED.fullmatch(name))}
    assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []
    # Alembic compares neither primary keys nor the conditions of partial indexes.
    inspector, dialect = sa.inspect(connection), connection.dialect.name
    for name, table in metadata.tables.items():
        assert inspector.get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
        made = {
            index["name"]: condition(index.get("dialect_options", {}), dialect)
            for index in inspector.get_indexes(name)
            if "duplicates_constraint" not in index
        }
        assert made == {index.name: condition(index.dialect_kwargs, dialect) for index in table.indexes}


def test_the_tables_of_the_store_are_what_the_migrations_make(memories):
    with memories._app.store.read() as tx:
        assert_agreement(tx.connection, tables.metadata)


def test_the_tables_of_the_past_are_what_its_migrations_make(tmp_path):
    past = PastStore(tmp_path)
    with closing(past.database), past.read() as tx:
        assert_agreement(tx.connection, past_tables.metadata)


def test_the_program_knows_the_latest_revision_of_each_database():
    assert ScriptDirectory(REPOSITORY / "migrations").get_current_head() == schema.HEAD
    assert ScriptDirectory(REPOSITORY / "migrations" / "past").get_current_head() == schema.PAST.head


def test_every_table_is_described_above_its_definition():
    source = inspect.getsource(tables) + inspect.getsource(past_tables)
    described = re.findall(r'(?m)^#: .*\n\w+ = Table\(\s*"(\w+)"', source)
    assert set(described) == {*tables.metadata.tables, *past_tables.metadata.tables}


@pytest.mark.parametrize("fails", [False, True])
def test_a_transaction_commits_all_or_nothing(store, fails):
    store.add("Port 80.")
    with closing(App(load_settings(store.env, home=store.home))) as app:
        with suppress(ZeroDivisionError), app.store.write() as tx:
            tx.days.add([("space", "2025-01-06")])
            tx.meta.set("key", "value")
            if fails:
                raise ZeroDivisionError
        with app.store.read() as tx:
            assert (tx.days.of("space"), tx.meta.get("key")) == (
                ([], None) if fails else (["2025-01-06"], "value")
            )

"""What it would cost to run the statements of store/hot_statements.py through SQLAlchemy Core.

Times are processor time, so that other work on the machine changes them little.
"""

import subprocess
import sys
import time
import timeit
from contextlib import closing

from sqlalchemy import select
from support.harness import print_table, sandbox

from memory_server.app import App
from memory_server.settings import load_settings
from memory_server.store import hot_statements as hot
from memory_server.store import tables
from memory_server.store.rows import memory_columns

MEMORIES, REPEATS, CALLS = 200, 7, 300
TIMED_IMPORT = "import gc, time; gc.set_threshold(50_000); {}; t = time.process_time(); {}; print(time.process_time() - t)"
STORE = "import memory_server.store.sqlite, memory_server.store.conversations"


def import_milliseconds(before, timed):
    command = [sys.executable, "-c", TIMED_IMPORT.format(before, timed)]
    return round(1000 * min(float(subprocess.check_output(command)) for _ in range(REPEATS)))


def microseconds(call):
    return round(
        1e6 * min(timeit.repeat(call, timer=time.process_time, repeat=REPEATS, number=CALLS)) / CALLS
    )


def compare(tx, label, sql, values, build):
    """The time of one statement on the driver, and of building and running the same with Core."""

    def on_driver():
        return tx.engine.direct(tx.connection, sql, values)

    def with_core():
        return tx.connection.sqlalchemy.execute(build()).all()

    assert len(on_driver()) == len(with_core()) > 0
    return label, microseconds(on_driver), microseconds(with_core)


def statement_times(tx):
    meta, memories, seqs = tables.meta.c, tables.memories.c, list(range(1, 11))
    spaces = list(tx.projects.names())

    def rows(*conditions):
        return select(*memory_columns(), memories.seq).where(*conditions)

    return [
        compare(
            tx,
            "One value of meta",
            hot.META_VALUE,
            {"key": "model"},
            lambda: select(meta.value).where(meta.key == "model"),
        ),
        compare(
            tx,
            "The pinned rules",
            hot.PINNED_OR_GUARDING,
            {"spaces": spaces},
            lambda: rows(tx.engine.among(memories.space, spaces), memories.standing),
        ),
        compare(
            tx,
            "Ten memories by seq",
            hot.MEMORIES_BY_SEQ,
            {"seqs": seqs},
            lambda: rows(tx.engine.among(memories.seq, seqs)),
        ),
    ]


def main():
    imports = [
        ("The store", import_milliseconds("pass", STORE)),
        (
            "SQLAlchemy and the tables",
            import_milliseconds(STORE, "import memory_server.store.tables, sqlalchemy.dialects.sqlite"),
        ),
    ]
    print_table(["Import", "ms"], imports)
    with sandbox() as box:
        box.load(
            {"text": f"Service {n} listens on port {8000 + n}.", "pinned": n < 5} for n in range(MEMORIES)
        )
        with closing(App(load_settings({}, home=box.home))) as app, app.store.read() as tx:
            print_table(["Statement", "Driver, µs", "Core, µs"], statement_times(tx))


if __name__ == "__main__":
    main()

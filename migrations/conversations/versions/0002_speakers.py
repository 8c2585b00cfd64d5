"""The speaker of each record, the checkout of each conversation, and the prompts that an agent scheduled."""

from collections.abc import Iterator

import sqlalchemy as sa
from alembic import op

from memory_server.text.redact import redact
from memory_server.text.speakers import SPEAKERS, split_by_speaker

revision = "0002"
down_revision = "0001"


def with_speakers(connection: sa.Connection) -> Iterator[tuple[str, ...]]:
    for conversation, at, kind, occasion, stored in connection.exec_driver_sql(
        "SELECT * FROM records ORDER BY rowid"
    ):
        text = redact(stored)  # Version 1 knew fewer forms of secret, and left some kinds of record out.
        if kind == "prompt":
            for passage in split_by_speaker(text):
                yield conversation, at, passage.kind, occasion, passage.text, passage.speaker
        else:
            yield conversation, at, kind, occasion, text, SPEAKERS[kind]


def add_speakers() -> None:
    """One prompt may become several records, so the table is copied.

    A server that still writes the five columns of version 1 gets an error, and its transaction rolls back.
    """
    connection = op.get_bind()
    op.execute(
        "CREATE TABLE with_speakers "
        "(conversation TEXT, at TEXT, kind TEXT, occasion TEXT, text TEXT, speaker TEXT NOT NULL)"
    )
    if rows := list(with_speakers(connection)):
        connection.exec_driver_sql("INSERT INTO with_speakers VALUES (?, ?, ?, ?, ?, ?)", rows)
    op.drop_table("records")
    op.rename_table("with_speakers", "records")
    op.create_index("records_by_conversation", "records", ["conversation", "kind"])


def add_writers() -> None:
    """Version 1 did not record a conversation's checkout, so its project's key stands in as the writer."""
    op.add_column("conversations", sa.Column("writer", sa.Text))
    op.execute("UPDATE conversations SET writer = project")
    op.create_index("conversations_by_writer", "conversations", ["writer", "project"])
    op.create_index("conversations_by_time", "conversations", ["at"])


def add_schedules() -> None:
    op.execute(
        "CREATE TABLE schedules (prompt_key TEXT, conversation TEXT, folder TEXT, durable INTEGER, "
        "PRIMARY KEY (prompt_key, conversation, folder, durable))"
    )
    op.execute(
        "CREATE TRIGGER schedules_expire AFTER DELETE ON conversations "
        "BEGIN DELETE FROM schedules WHERE conversation = old.id; END"
    )


def upgrade() -> None:
    add_speakers()
    add_writers()
    add_schedules()

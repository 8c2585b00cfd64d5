"""Conversations, what was said in them, and each checkout's last known rules."""

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.execute(
        "CREATE TABLE conversations (id TEXT PRIMARY KEY, project TEXT, client TEXT, at TEXT, state TEXT)"
    )
    op.execute("CREATE TABLE records (conversation TEXT, at TEXT, kind TEXT, occasion TEXT, text TEXT)")
    op.execute("CREATE INDEX records_by_conversation ON records (conversation, kind)")
    op.execute("CREATE TABLE last_known (place TEXT PRIMARY KEY, rules TEXT)")

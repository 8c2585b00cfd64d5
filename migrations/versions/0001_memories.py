"""Memories, their history and their search indexes.

SQLite's vector index is not here: its width depends on the model, so the store makes it with the first vector.
"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def text(*names: str, required: bool = False, key: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=not (required or key), primary_key=key) for name in names]


def numbers(*names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.BigInteger, nullable=False) for name in names]


def index(table: str, *columns: str, where: str | None = None) -> None:
    partial = sa.text(where) if where else None
    name = f"{table}_by_{columns[-1]}"
    op.create_index(name, table, list(columns), sqlite_where=partial, postgresql_where=partial)


def upgrade() -> None:
    op.create_table("meta", *text("key", key=True), *text("value", required=True))
    op.create_table("projects", *text("key", key=True), *text("name", required=True))
    op.create_table("marks", *text("mark", key=True), *text("project", required=True))
    op.create_table("days", *text("space", "day", key=True))
    op.create_table("tombstones", *text("digest", key=True))

    op.create_table(
        "memories",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *text("space", "kind", "status", "scope", "fingerprint", "created_at", "updated_at", required=True),
        sa.Column("salience", sa.Double, nullable=False),
        sa.Column("pinned", sa.Boolean, nullable=False),
        sa.Column("standing", sa.Boolean, nullable=False),
        *text("last_used_at", "fades_from", "expires_at", "origin", "stale", "shared", "replaced_by"),
        *text("project", "author", "branch", "source", "status_reason", "signature"),
        *text("tags", "paths", "forbid_commands", "forbid_paths", "forbid_content", "refers_to"),
        *text("text", required=True),
        *text("why", "rejected", "error", "fix", "handoff"),
    )
    index("memories", "space", "status", "created_at")
    index("memories", "space", "status", "kind", "salience")
    index("memories", "fingerprint")
    index("memories", "space", "standing", where="standing")
    for column in ("origin", "signature", "shared", "stale"):
        index("memories", "space", column, where=f"{column} IS NOT NULL")
    index("memories", "replaced_by", where="replaced_by IS NOT NULL")

    op.create_table("labels", *text("space", "kind", "value", required=True), *numbers("seq"))
    index("labels", "space", "kind", "value")
    index("labels", "seq")

    op.create_table(
        "history",
        sa.Column("seq", SERIAL, primary_key=True),
        *text("run", "memory", "space", "at", "action", required=True),
        *text("author", "reason", "changes"),
    )
    for column in ("run", "memory"):
        index("history", column)
    index("history", "space", "at")
    op.create_table(
        "runs",
        *text("id", key=True),
        *text("kind", "at", required=True),
        *text("project", "author", "undone_at"),
    )
    op.create_table(
        "reviews",
        *text("id", key=True),
        *text("space", "kind", "first", "at", required=True),
        *text("second", "verdict"),
    )
    for column in ("first", "second"):
        index("reviews", column)

    op.create_table(
        "shelves",
        sa.Column("id", SERIAL, primary_key=True),
        *text("space", required=True),
        sa.Column("retired", sa.Boolean, nullable=False),
        *numbers("documents", "length"),
        sa.UniqueConstraint("space", "retired"),
    )
    op.create_table(
        "documents",
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        *numbers("shelf", "length", "stage"),
        *text("terms", required=True),
    )
    index("documents", "shelf", "stage")
    op.create_table(
        "passages",
        sa.Column("id", SERIAL, primary_key=True, autoincrement=False),
        *numbers("start", "stop"),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE keywords USING fts5(terms, content='', contentless_delete=1, "
            "tokenize=\"ascii tokenchars '_-+#./:'\")"
        )
        op.execute("CREATE VIRTUAL TABLE vocabulary USING fts5vocab(keywords, row)")
    else:
        op.execute("CREATE TABLE keywords (seq bigint PRIMARY KEY, terms text[] NOT NULL)")
        op.execute("CREATE INDEX keywords_by_terms ON keywords USING gin (terms) WITH (fastupdate = off)")
        op.execute("CREATE TABLE bits (id bigint PRIMARY KEY, shelf bigint NOT NULL, bits bit(768) NOT NULL)")
        op.execute("CREATE INDEX bits_by_shelf ON bits (shelf)")
        op.execute("CREATE INDEX bits_by_distance ON bits USING hnsw (bits bit_hamming_ops)")

"""Episodes with their turns and files, and the same search indexes that the store has."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def required(kind: type[sa.types.TypeEngine], *names: str) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def optional(*names: str) -> list[sa.Column]:
    return [sa.Column(name, sa.Text) for name in names]


def create_episodes() -> None:
    op.create_table(
        "episodes",
        sa.Column("id", sa.Text, primary_key=True),
        *required(sa.Text, "writer", "kind", "origin"),
        *required(sa.Double, "started_at", "ended_at", "used_at"),
        *optional("client", "branch", "author", "commit_hash", "reverts"),
    )
    op.create_index("episodes_by_origin", "episodes", ["origin"])
    op.create_index("episodes_by_time", "episodes", ["writer", "kind", "ended_at"])
    op.create_index("episodes_by_use", "episodes", ["used_at"])
    op.create_index("episodes_by_commit", "episodes", ["commit_hash"])
    op.create_index(
        "episodes_by_reverts", "episodes", ["reverts"], sqlite_where=sa.text("reverts IS NOT NULL")
    )
    op.create_table(
        "turns",
        sa.Column("seq", sa.Integer, primary_key=True),
        *required(sa.Text, "episode", "kind"),
        *required(sa.Double, "at"),
        *optional("branch", "row_id"),
        *required(sa.Text, "fingerprint", "text"),
    )
    op.create_index("turns_by_episode", "turns", ["episode", "at"])
    op.create_index("turns_by_row", "turns", ["row_id"], sqlite_where=sa.text("row_id IS NOT NULL"))
    op.create_table(
        "files",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("episode", "path")),
        *required(sa.Text, "name"),
    )
    op.create_index("files_by_name", "files", ["name"])
    op.create_index("files_by_path", "files", ["path"])
    op.create_table(
        "bookmarks",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("writer", "name")),
        *required(sa.Text, "value"),
    )
    op.create_table("purged", *(sa.Column(name, sa.Text, primary_key=True) for name in ("writer", "digest")))


def create_indexes() -> None:
    op.create_table("meta", sa.Column("key", sa.Text, primary_key=True), *required(sa.Text, "value"))
    op.create_table(
        "shelves",
        sa.Column("id", sa.Integer, primary_key=True),
        *required(sa.Text, "space"),
        *required(sa.Boolean, "retired"),
        *required(sa.BigInteger, "documents", "length"),
        sa.UniqueConstraint("space", "retired"),
    )
    op.create_table(
        "documents",
        sa.Column("seq", sa.Integer, primary_key=True),
        *required(sa.BigInteger, "shelf", "length", "stage"),
        *required(sa.Text, "terms"),
    )
    op.create_index("documents_by_stage", "documents", ["shelf", "stage"])
    op.create_table(
        "passages",
        sa.Column("id", sa.Integer, primary_key=True),
        *required(sa.BigInteger, "start", "stop"),
        *required(sa.LargeBinary, "vector"),
    )
    op.execute(
        "CREATE VIRTUAL TABLE keywords USING fts5(terms, content='', contentless_delete=1, "
        "tokenize=\"ascii tokenchars '_-+#./:'\")"
    )
    op.execute("CREATE VIRTUAL TABLE vocabulary USING fts5vocab(keywords, row)")


def upgrade() -> None:
    create_episodes()
    create_indexes()

"""What each record cost and what it held, and an index by which muted items are found."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("records", sa.Column("size", sa.Integer, nullable=False, server_default="0"))
    op.add_column("records", sa.Column("about", sa.JSON, nullable=False, server_default="{}"))
    op.execute(
        "UPDATE records SET size = coalesce((SELECT octet_length(text) FROM turns WHERE seq = records.turn), 0)"
    )
    op.create_index("bookmarks_by_name", "bookmarks", ["name"])

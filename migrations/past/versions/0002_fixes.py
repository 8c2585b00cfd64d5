"""For a command that cured an earlier one's failure, what it cured."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("turns", sa.Column("fix", sa.Text))
    op.create_index("turns_with_fix", "turns", ["at"], sqlite_where=sa.text("fix IS NOT NULL"))
    op.create_index("failed_turns", "turns", ["at"], sqlite_where=sa.text("kind = 'failure'"))
    # So that `learn` reads each transcript again, and finds the cures in it.
    op.execute("DELETE FROM bookmarks WHERE name LIKE 'file %' AND value NOT LIKE 'unasked %'")

"""The guard's snapshot holds the copy of the rules, so the records need none."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("DROP TABLE last_known")

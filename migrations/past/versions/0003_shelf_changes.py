"""For each shelf, which documents changed lately."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("shelves", sa.Column("changes", sa.Text, nullable=False, server_default=""))

"""Whether a guard asks, and the branches and folders to which a memory is limited."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("memories", sa.Column("ask", sa.Boolean, nullable=False, server_default=sa.false()))
    for name in ("only_on", "only_in"):
        op.add_column("memories", sa.Column(name, sa.Text))

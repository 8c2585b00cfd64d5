"""The instructions that got a hint, so that none gets more than two."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute(
        "CREATE TABLE hints (project TEXT, instruction TEXT, conversation TEXT, "
        "PRIMARY KEY (project, instruction, conversation))"
    )

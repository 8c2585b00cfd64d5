"""A note on a store that was in use before the past existed, so that its owner is told of it once."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("""
        INSERT INTO meta (key, value) SELECT 'predates the past', 'yes'
        WHERE EXISTS (SELECT 1 FROM projects) OR EXISTS (SELECT 1 FROM memories)
        ON CONFLICT DO NOTHING""")

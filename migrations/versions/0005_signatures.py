"""The signatures of stored failures, computed as they are today."""

import sqlalchemy as sa
from alembic import op

from memory_server.text.signature import signature

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    connection = op.get_bind()
    for seq, error in connection.execute(
        sa.text("SELECT seq, error FROM memories WHERE error IS NOT NULL")
    ).all():
        values = {"seq": seq, "key": signature(str(error)).key}
        connection.execute(sa.text("UPDATE memories SET signature = :key WHERE seq = :seq"), values)

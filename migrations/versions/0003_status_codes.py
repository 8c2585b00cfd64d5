"""A code for why a memory is not active, and a record of the days and questions that each run added."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# Format 0002 told these apart by the wording of `status_reason`. Each key is a pattern for LIKE.
CODES = {
    "merged": "merged",
    "faded to %": "faded",
    "expired on %": "expired",
    "its creation was undone": "undone",
    "removed from its file": "removed_from_file",
    "changed in its file": "changed_in_file",
    "its record says %": "ended_by_record",
    "not in .memory/": "shared_file_absent",
    "retired in .memory/": "retired_in_shared_file",
}


def add_status_codes() -> None:
    op.add_column("memories", sa.Column("status_code", sa.Text))
    by_wording = " ".join(f"WHEN status_reason LIKE '{words}' THEN '{code}'" for words, code in CODES.items())
    # A user's own reason may have any wording, so the history decides first.
    op.execute(f"""
        UPDATE memories SET status_code = CASE
            WHEN status = 'archived' AND EXISTS (
                SELECT 1 FROM history WHERE memory = memories.id AND action = 'forgotten' AND reason = status_reason
            ) THEN 'forgotten'
            {by_wording}
            WHEN status = 'superseded' THEN 'replaced'
            ELSE 'forgotten'
        END WHERE status != 'active'""")


def separate_imported_days() -> None:
    """A day on which nothing was written or used, and which an imported memory names, is that import's."""
    op.create_table(
        "imported_days",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("space", "day", "run")),
    )
    for column in ("created_at", "last_used_at", "fades_from"):
        op.execute(f"""
            INSERT INTO imported_days (space, day, run)
            SELECT DISTINCT m.space, substr(m.{column}, 1, 10), h.run
            FROM history h JOIN memories m ON m.id = h.memory
            WHERE h.action = 'imported' AND m.{column} < h.at AND (m.space, substr(m.{column}, 1, 10)) IN (
                SELECT space, day FROM days
                EXCEPT SELECT space, substr(at, 1, 10) FROM history
                EXCEPT SELECT space, substr(last_used_at, 1, 10) FROM memories used
                    WHERE EXISTS (SELECT 1 FROM history WHERE memory = used.id AND at <= used.last_used_at)
            ) ON CONFLICT DO NOTHING""")
    op.execute("DELETE FROM days WHERE (space, day) IN (SELECT space, day FROM imported_days)")
    op.execute("DELETE FROM imported_days WHERE run IN (SELECT id FROM runs WHERE undone_at IS NOT NULL)")


def mend_labels() -> None:
    """An edit that moved a word between `tags` and `paths` left the index of labels as it was."""
    connection = op.get_bind()
    edited = """
        SELECT seq, space, tags, paths FROM memories
        WHERE id IN (SELECT memory FROM history WHERE changes LIKE '%"tags"%' OR changes LIKE '%"paths"%')"""
    for seq, space, tags, paths in connection.execute(sa.text(edited)).all():
        try:
            labels = [("tag", tag.casefold()) for tag in json.loads(tags or "[]")]
            labels += [("path", str(path)) for path in json.loads(paths or "[]")]
        except (ValueError, TypeError, AttributeError):
            continue  # A malformed row, which `doctor` reports.
        connection.execute(sa.text("DELETE FROM labels WHERE seq = :seq"), {"seq": seq})
        for kind, value in labels:
            connection.execute(
                sa.text("INSERT INTO labels (space, kind, value, seq) VALUES (:space, :kind, :value, :seq)"),
                {"space": space, "kind": kind, "value": value, "seq": seq},
            )


def upgrade() -> None:
    add_status_codes()
    separate_imported_days()
    for name in ("asked_in", "answered_in"):
        op.add_column("reviews", sa.Column(name, sa.Text))
    mend_labels()

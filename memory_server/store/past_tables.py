"""The tables of past.db. migrations/past creates them.

The times of episodes and turns are seconds since 1970. The search indexes are defined as in the store, and a
document is a turn. Rows are filed under a writer, the clone in which they were learned, and so follow it to
another project.
"""

from sqlalchemy import JSON, Column, Double, Index, Integer, MetaData, Table, Text, text

from memory_server.store import tables

metadata = MetaData()

#: Each conversation or commit. `used_at` is when it was learned or last recalled.
episodes = Table(
    "episodes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("writer", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double, nullable=False),
    Column("used_at", Double, nullable=False),
    Column("client", Text),
    Column("branch", Text),
    Column("author", Text),
    Column("commit_hash", Text),
    Column("reverts", Text),
    Index("episodes_by_origin", "origin"),
    Index("episodes_by_time", "writer", "kind", "ended_at"),
    Index("episodes_by_use", "used_at"),
    Index("episodes_by_commit", "commit_hash"),
    Index("episodes_by_reverts", "reverts", sqlite_where=text("reverts IS NOT NULL")),
)

#: Each thing that was said or done, known again by `fingerprint` and `row_id`. A command that cured an error has
#: that in `fix`. A turn that only records hold has no episode, and is in no index.
turns = Table(
    "turns",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("episode", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("branch", Text),
    Column("row_id", Text),
    Column("fingerprint", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("fix", Text),
    Index("turns_with_fix", "at", sqlite_where=text("fix IS NOT NULL")),
    Index("failed_turns", "at", sqlite_where=text("kind = 'failure'")),
    Index("turns_by_episode", "episode", "at"),
    Index("turns_by_row", "row_id", sqlite_where=text("row_id IS NOT NULL")),
)

#: Each conversation that hooks followed, with hashes of its scheduled prompts and what hooks keep between events.
conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("writer", Text, nullable=False),
    Column("client", Text, nullable=False),
    Column("at", Text, nullable=False),
    Column("last_write", Text, nullable=False),
    Column("schedules", JSON, nullable=False),
    Column("state", JSON, nullable=False),
    Index("conversations_by_time", "at"),
)

#: Each time that a hook heard a turn or gave an answer. The text is in the turn, which the episode and forks share.
#: `Record` in conversations.py explains `size` and `about`.
records = Table(
    "records",
    metadata,
    Column("seq", Integer, primary_key=True),
    Column("conversation", Text, nullable=False),
    Column("at", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("occasion", Text, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("size", Integer, nullable=False, server_default="0"),
    Column("about", JSON, nullable=False, server_default="{}"),
    Index("records_by_conversation", "conversation", "kind"),
    Index("records_by_turn", "turn"),
    Index("records_by_time", "at"),
)

#: The files that an episode changed.
files = Table(
    "files",
    metadata,
    Column("episode", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Index("files_by_name", "name"),
    Index("files_by_path", "path"),
)

#: How far each transcript and git history was read, which turns were distilled, what is muted, and the time of a `purge --past`.
bookmarks = Table(
    "bookmarks",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index("bookmarks_by_name", "name"),
)

#: Hashes of purged episodes and turns.
purged = Table(
    "purged",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
)

for _shared in (tables.meta, tables.partitions, tables.documents, tables.passages):
    _shared.to_metadata(metadata)

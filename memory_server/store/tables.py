"""The tables of the store. migrations/ creates them.

The keyword index and the vector index differ between the databases, so they are in sqlite/ and postgres/:
`keywords` has a row for each document, and `bits` the sign of each dimension of each passage's vector.
Times are ISO 8601 text in UTC, and lists are JSON text. A space is a project's key, or the global scope. A seq is
a row number, by which the indexes know a memory.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

metadata = MetaData()

# SQLite uses a key as the row's own id only if its type is spelt INTEGER.
RowId = BigInteger().with_variant(Integer, "sqlite")


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


# Memories, and what happened to them.

#: Memories of any status. `fingerprint` finds repeats of a text, and `standing` is true of active pins and guards.
memories = Table(
    "memories",
    metadata,
    Column("seq", RowId, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("space", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("created_at", Text, nullable=False),
    Column("updated_at", Text, nullable=False),
    Column("salience", Double, nullable=False),
    Column("pinned", Boolean, nullable=False),
    Column("standing", Boolean, nullable=False),
    Column("last_used_at", Text),
    Column("fades_from", Text),
    Column("expires_at", Text),
    Column("origin", Text),
    Column("stale", Text),
    Column("shared", Text),
    Column("replaced_by", Text),
    Column("project", Text),
    Column("author", Text),
    Column("branch", Text),
    Column("source", Text),
    Column("status_reason", Text),
    Column("tags", Text),
    Column("paths", Text),
    Column("forbid_commands", Text),
    Column("forbid_paths", Text),
    Column("forbid_content", Text),
    Column("refers_to", Text),
    Column("text", Text, nullable=False),
    Column("why", Text),
    Column("rejected", Text),
    Column("error", Text),
    Column("fix", Text),
    Column("handoff", Text),
    Column("status_code", Text),
    Column("ask", Boolean, nullable=False, server_default=false()),
    Column("only_on", Text),
    Column("only_in", Text),
    Column("commands", Text),
    Column("quote", Text),
    Index("memories_by_created_at", "space", "status", "created_at"),
    Index("memories_by_salience", "space", "status", "kind", "salience"),
    Index("memories_by_fingerprint", "fingerprint"),
    _partial_index("memories_by_standing", "space", "standing", where="standing"),
    _partial_index("memories_by_origin", "space", "origin", where="origin IS NOT NULL"),
    _partial_index("memories_by_shared", "space", "shared", where="shared IS NOT NULL"),
    _partial_index("memories_by_commands", "space", where="commands IS NOT NULL"),
    _partial_index("memories_by_stale", "space", "stale", where="stale IS NOT NULL"),
    _partial_index("memories_by_replaced_by", "replaced_by", where="replaced_by IS NOT NULL"),
)

#: Each change to a memory, with every field's old and new value.
history = Table(
    "history",
    metadata,
    Column("seq", RowId, primary_key=True),
    Column("run", Text, nullable=False),
    Column("memory", Text, nullable=False),
    Column("space", Text, nullable=False),
    Column("at", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("author", Text),
    Column("reason", Text),
    Column("changes", Text),
    Index("history_by_run", "run"),
    Index("history_by_memory", "memory"),
    Index("history_by_at", "space", "at"),
)

#: Each group of changes that `undo` reverts together.
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("at", Text, nullable=False),
    Column("project", Text),
    Column("author", Text),
    Column("undone_at", Text),
)

#: Each question for `review` about one memory or a pair, with its answer.
reviews = Table(
    "reviews",
    metadata,
    Column("id", Text, primary_key=True),
    Column("space", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("first", Text, nullable=False),
    Column("at", Text, nullable=False),
    Column("second", Text),
    Column("verdict", Text),
    Column("asked_in", Text),
    Column("answered_in", Text),
    Index("reviews_by_first", "first"),
    Index("reviews_by_second", "second"),
)

#: For each shared memory in a checkout, the version and status that its file last had there.
holdings = Table(
    "holdings",
    metadata,
    Column("memory", Text, primary_key=True),
    Column("place", Text, primary_key=True),
    Column("version", Text, nullable=False),
    Column("status", Text, nullable=False),
)

#: Hashes of purged memories' ids and texts, which keep an import from bringing them back.
tombstones = Table(
    "tombstones",
    metadata,
    Column("digest", Text, primary_key=True),
)

# Projects, and the store itself.

#: The name of each project.
projects = Table(
    "projects",
    metadata,
    Column("key", Text, primary_key=True),
    Column("name", Text, nullable=False),
)

#: Each clone or folder. `facts` has its folders, the hashes of its remotes, and the user's joins and splits.
checkouts = Table(
    "checkouts",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("facts", Text, nullable=False),
)

#: Former keys of a project, and signs by which an earlier release knew it.
marks = Table(
    "marks",
    metadata,
    Column("mark", Text, primary_key=True),
    Column("project", Text, nullable=False),
)

#: The days on which a space was worked in. Memories fade by these.
days = Table(
    "days",
    metadata,
    Column("space", Text, primary_key=True),
    Column("day", Text, primary_key=True),
)

#: Working days that an import brought, which undoing it removes.
imported_days = Table(
    "imported_days",
    metadata,
    Column("space", Text, primary_key=True),
    Column("day", Text, primary_key=True),
    Column("run", Text, primary_key=True),
)

#: Facts about the store, such as its embedding model or the files that a checkout follows.
meta = Table(
    "meta",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# What search reads. All of it can be made again from the memories.

#: Each tag and path pattern of a memory, and each sort of limit that it has.
labels = Table(
    "labels",
    metadata,
    Column("space", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("value", Text, nullable=False),
    Column("seq", BigInteger, nullable=False),
    Index("labels_by_value", "space", "kind", "value"),
    Index("labels_by_seq", "seq"),
)

#: A space has one partition for its active memories and one for the rest, so a search reads nothing of other
#: projects. In the database a partition is called a shelf.
partitions = Table(
    "shelves",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("space", Text, nullable=False),
    Column("retired", Boolean, nullable=False),
    Column("documents", BigInteger, nullable=False),
    Column("length", BigInteger, nullable=False),
    # Unused. A server of store format 0007 that is still running after an upgrade reads it in every search.
    Column("changes", Text, nullable=False, server_default=""),
    UniqueConstraint("space", "retired"),
)

#: Each memory's search terms, its partition, and whether it has been embedded and compared with the others.
documents = Table(
    "documents",
    metadata,
    Column("seq", RowId, primary_key=True, autoincrement=False),
    Column("shelf", BigInteger, nullable=False, key="partition"),
    Column("length", BigInteger, nullable=False),
    Column("stage", BigInteger, nullable=False),
    Column("terms", Text, nullable=False),
    Index("documents_by_stage", "partition", "stage"),
)

#: Spans of a memory's text, with their vectors. schema.py says how an id is made.
passages = Table(
    "passages",
    metadata,
    Column("id", RowId, primary_key=True, autoincrement=False),
    Column("start", BigInteger, nullable=False),
    Column("stop", BigInteger, nullable=False),
    Column("vector", LargeBinary, nullable=False),
)

"""The tables as the queries see them. migrations/ creates them; docs/store.md explains them."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, MetaData, Table, Text

from memory_server.memory import STORED_FIELDS

HEAD = "0003"

_metadata = MetaData()
_TYPES: dict[str, Any] = {"salience": Double, "vector": LargeBinary}
_TYPES |= dict.fromkeys(("pinned", "standing", "retired"), Boolean)
_TYPES |= dict.fromkeys(("seq", "shelf", "documents", "length", "stage", "start", "stop"), BigInteger)


def _table(name: str, columns: str, serial: str | None = None) -> Table:
    key = [Column(serial, BigInteger().with_variant(Integer, "sqlite"), primary_key=True)] if serial else []
    return Table(name, _metadata, *key, *(Column(c, _TYPES.get(c, Text)) for c in columns.split()))


meta = _table("meta", "key value")
projects = _table("projects", "key name")
marks = _table("marks", "mark project")
days = _table("days", "space day")
imported_days = _table("imported_days", "space day run")
tombstones = _table("tombstones", "digest")
memories = _table("memories", " ".join(STORED_FIELDS) + " space fingerprint signature standing", "seq")
labels = _table("labels", "space kind value seq")
history = _table("history", "run memory space at action author reason changes", "seq")
runs = _table("runs", "id kind at project author undone_at")
reviews = _table("reviews", "id space kind first second at verdict asked_in answered_in")
holdings = _table("holdings", "memory place version status")
shelves = _table("shelves", "space retired documents length", "id")
documents = _table("documents", "shelf length stage terms", "seq")
passages = _table("passages", "start stop vector", "id")

# A passage's id is its memory's seq times this, plus its number.
PASSAGES_PER_MEMORY = 4096
# documents.stage: what has been done since the text last changed.
UNEMBEDDED, EMBEDDED, COMPARED = 0, 1, 2
#: Tables where adding the same row twice is no fault.
REPEATABLE = {projects, marks, days, imported_days, tombstones, runs, reviews, shelves}

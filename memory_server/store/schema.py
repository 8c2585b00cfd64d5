"""The files, versions and numbers of the store's format. The tables are in tables.py and past_tables.py."""

from typing import NamedTuple


class Schema(NamedTuple):
    """A database that has search indexes."""

    #: Its name in the home folder, if it is a SQLite file.
    file: str
    #: The folder of its revisions, below migrations/.
    versions: str
    #: The latest of those revisions.
    head: str


HEAD = "0012"
MEMORIES = Schema("memory.db", "versions", HEAD)
#: Beside PostgreSQL, the store for what was learned from the past and is not accepted yet.
LEARNED_HERE = MEMORIES._replace(file="learned.db")
#: On PostgreSQL a past begins with the tables as they are defined, so each revision after 0004 must run there too.
PAST = Schema("past.db", "past/versions", "0005")

#: The entry of `meta` that a migration gives a store which was in use before the past existed.
PREDATES_THE_PAST = "predates the past"

#: A passage's id is its memory's seq times this, plus its number within the memory.
PASSAGES_PER_MEMORY = 4096
#: A vector is stored as float32 values.
BYTES_PER_DIMENSION = 4

# The values of documents.stage, which says what has been done since the memory's text last changed.
UNEMBEDDED, EMBEDDED, COMPARED = 0, 1, 2

"""Numbers that belong to the store's format. The tables are in tables.py, and docs/store.md explains them."""

#: The latest revision in migrations/versions.
HEAD = "0003"

#: A passage's id is its memory's seq times this, plus its number within the memory.
PASSAGES_PER_MEMORY = 4096
#: A vector is stored as float32 values.
BYTES_PER_DIMENSION = 4

# The values of documents.stage, which says what has been done since the memory's text last changed.
UNEMBEDDED, EMBEDDED, COMPARED = 0, 1, 2

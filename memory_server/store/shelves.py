"""A shelf, and its record of which documents changed lately.

The record is a text of entries such as `k3v9x2m1qa:17,18;`, the newest first: a random token, and the seqs that one
write changed. It is cut to a fixed length. A process that holds a copy of the shelf looks for the token that was the
newest when it made the copy. Unlike a counter, a token cannot come up again after a rollback or a restored backup.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from memory_server.memory import new_id


@dataclass(frozen=True)
class Shelf:
    """A part of the indexes: the active memories of one space, or its retired ones. `length` counts their terms."""

    id: int
    space: str
    retired: bool
    documents: int
    length: int
    changes: str

    def changed_since(self, earlier: "Shelf") -> list[int] | None:
        """The seqs of the documents that came, went or got vectors. None if the record does not reach back so far."""
        token = earlier.changes.partition(":")[0]
        newer, found, _ = self.changes.partition(f"{token}:")
        if not (token and found):
            return None
        listed = (seq for entry in newer.split(";") for seq in entry.partition(":")[2].split(","))
        return sorted({int(seq) for seq in listed if seq})


def change_entry(seqs: Iterable[int]) -> str:
    """The entry for a write that changes these documents."""
    return f"{new_id()}:{','.join(map(str, seqs))};"

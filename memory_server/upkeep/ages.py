"""Which of two memories is the newer."""

import re

from memory_server.memory import Memory, parse_time
from memory_server.store import Transaction

#: An imported memory's `source`: its folder, its file's name with any number that opens it, and its line.
_PLACE = re.compile(r"(?P<folder>.*/)?(?P<name>(?:(?i:adr[-_]?)?(?P<number>\d{1,9}))?.*):(?P<line>\d{1,9})")


def newer_first(tx: Transaction, one: Memory, other: Memory) -> list[Memory] | None:
    """The two in that order, or None if nothing tells."""
    ranks: list[float] = [parse_time(memory.created_at).timestamp() for memory in (one, other)]
    are_records = "adr" in one.tags and "adr" in other.tags
    if ranks[0] == ranks[1] or (are_records and not (_is_dated(tx, one) and _is_dated(tx, other))):
        first, second = (_PLACE.fullmatch(memory.source or "") for memory in (one, other))
        if not (first and second and first["folder"] == second["folder"]):
            return None
        part = "line" if first["name"] == second["name"] else "number"
        if not (first[part] and second[part]) or int(first[part]) == int(second[part]):
            return None
        ranks = [int(first[part]), int(second[part])]
    return [one, other] if ranks[0] > ranks[1] else [other, one]


def _is_dated(tx: Transaction, memory: Memory) -> bool:
    """A record without a date gets the time of its import, which says nothing about the decision."""
    return all(change.at != memory.created_at for change in tx.history.of_memories([memory.id]))

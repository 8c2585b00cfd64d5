"""The stage that shows both sides of a conflict until it is settled."""

from memory_server.core import Core
from memory_server.memories.conflicts import with_conflicts
from memory_server.memories.fading import with_salience
from memory_server.search.ranking import Hit
from memory_server.store import Transaction

_RIVALS_SHOWN = 2


def with_rivals(core: Core, tx: Transaction, hits: list[Hit]) -> list[Hit]:
    """The hits, each beside the memories that it may contradict, the newer first."""
    found = {hit.memory.id: hit for hit in hits}
    marked = with_conflicts(core, tx, (hit.memory for hit in hits))
    absent = {key for memory in marked for key in memory.conflicts[:_RIVALS_SHOWN]} - found.keys()
    rivals = (
        with_conflicts(core, tx, with_salience(core, tx, tx.memories.get(absent).values())) if absent else []
    )
    everything = found | {memory.id: Hit(memory) for memory in rivals if core.reaches(memory)}
    ordered: dict[str, Hit] = {}
    for hit in hits:
        group = [hit, *(everything[key] for key in hit.memory.conflicts[:_RIVALS_SHOWN] if key in everything)]
        for member in sorted(group, key=lambda each: each.memory.created_at, reverse=True):
            ordered.setdefault(member.memory.id, member)
    return list(ordered.values())

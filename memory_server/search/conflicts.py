"""The stage that shows both sides of a conflict until it is settled."""

from collections import defaultdict
from dataclasses import replace

from memory_server.core import Core
from memory_server.memories.fading import with_salience
from memory_server.search.ranking import Hit
from memory_server.store import Transaction

_RIVALS_SHOWN, _RIVALS_NAMED = 2, 3


def with_conflicts(core: Core, tx: Transaction, hits: list[Hit]) -> list[Hit]:
    """The hits, each beside the memories that it may contradict, the newer first."""
    questions = tx.reviews.open_conflicts([hit.memory.id for hit in hits]) if hits else []
    if not questions:
        return hits
    pairs = [(question.first, question.second or "") for question in questions]
    sides = core.live(tx.memories.get(key for pair in pairs for key in pair).values())
    live = {m.id: m for m in with_salience(core, tx, sides) if core.space_of(m) in core.spaces}
    rivals = defaultdict(list)
    for first, second in pairs:
        if first in live and second in live:
            rivals[first].append(second)
            rivals[second].append(first)

    found = {hit.memory.id: hit for hit in hits}
    ordered: dict[str, Hit] = {}
    for key in found:
        group = [found.get(member) or Hit(live[member]) for member in (key, *rivals[key][:_RIVALS_SHOWN])]
        for hit in sorted(group, key=lambda hit: hit.memory.created_at, reverse=True):
            named = tuple(rivals[hit.memory.id][:_RIVALS_NAMED])
            ordered.setdefault(hit.memory.id, replace(hit, conflicts=named))
    return list(ordered.values())

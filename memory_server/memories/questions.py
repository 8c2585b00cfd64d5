"""The questions that go to review: naming each so that none is asked twice, and marking the memories that wait."""

from collections import defaultdict
from collections.abc import Iterable

from memory_server.core import Core
from memory_server.memories.limits import can_meet
from memory_server.memory import Memory, new_id, stamp
from memory_server.store import Transaction
from memory_server.store.queries.memories import Cause
from memory_server.store.queries.reviews import Question

#: The action by which the history records that upkeep asked about a memory.
QUEUED = "queued"
#: The most conflicting memories that are named beside one memory.
_RIVALS_NAMED = 3


def pair_id(one: str, other: str) -> str:
    """The id of the question about two memories, in either order."""
    return new_id(*sorted((one, other)))


def question(
    core: Core, kind: str, first: Memory, second: Memory | None = None, *, about: object = None
) -> Question:
    """The review question about one memory or a pair.

    A pair has the same id whatever its kind and order. `about` tells apart the questions on a single memory.
    """
    key = pair_id(first.id, second.id) if second else new_id(kind, first.id, about)
    if second and second.created_at > first.created_at:
        first, second = second, first
    # A question about a global memory and a project's is that project's.
    space = core.space_of(second if second and first.scope == "global" else first)
    other = second.id if second else None
    return Question(id=key, space=space, kind=kind, first=first.id, second=other, at=stamp(core.clock()))


def reversal_id(memory: str, fate: str, about: object = None) -> str:
    """The id of the answer that `note_reversal` leaves."""
    return new_id("spared", memory, (fate, about))


def note_reversal(
    core: Core, tx: Transaction, memory: Memory, cause: Cause, fate: str, about: object = None
) -> None:
    """Note that the user reversed this, so that upkeep does not do it again."""
    tx.reviews.answer(question(core, "spared", memory, about=(fate, about)), fate, cause.run)


def with_conflicts(core: Core, tx: Transaction, memories: Iterable[Memory]) -> list[Memory]:
    """The same memories, each with its `conflicts` filled in."""
    shown = list(memories)
    questions = tx.reviews.open_conflicts([memory.id for memory in shown]) if shown else []
    if not questions:
        return shown
    pairs = [(question.first, question.second or "") for question in questions]
    sides = core.live(tx.memories.get(key for pair in pairs for key in pair).values())
    live, rivals = {m.id: m for m in sides if core.space_of(m) in core.spaces}, defaultdict(list)
    for first, second in pairs:
        if first in live and second in live and can_meet(live[first], live[second]):
            rivals[first].append(second)
            rivals[second].append(first)
    for memory in shown:
        memory.conflicts = tuple(rivals[memory.id][:_RIVALS_NAMED])
    return shown


def against_the_user(core: Core, memories: Iterable[Memory]) -> set[str]:
    """The ids of the learned ones that go against a memory of the user's, which may be in another store."""
    if not (learned := {memory.id for memory in memories if memory.is_learned}):
        return set()
    with core.for_learned.read() as tx:
        asked = tx.reviews.open_conflicts(sorted(learned))
    with core.read() as tx:
        sides = core.live(tx.memories.get(key for q in asked for key in (q.first, q.second or "")).values())
    standing = {memory.id for memory in sides if not memory.is_learned}
    return learned & {key for q in asked if standing & {q.first, q.second} for key in (q.first, q.second)}

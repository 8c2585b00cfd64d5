"""Accepting a learned memory. Until then it only advises, and the team does not see it."""

from collections.abc import Sequence
from dataclasses import replace

from memory_server.core import Core
from memory_server.episode import linked, links_in
from memory_server.memories import vectors
from memory_server.memories.fading import note_work
from memory_server.memory import ALWAYS, LEARNED, RECURRING, Memory, new_id
from memory_server.store import Transaction
from memory_server.store.queries.history import undone_runs

_ACCEPTED_IN = "review"
#: The action that the history records.
ACCEPTED = "accepted"


def review_id(memory: Memory) -> str:
    """The id of the item in `review` by which the user accepts it."""
    return new_id(LEARNED, memory.id)


def how_to_accept(memory: Memory) -> str:
    """A sentence for a reply that leaves the memory out."""
    return (
        f"[{memory.id}], which was learned from the past and is not shared until you accept it: "
        f"memserver review {review_id(memory)} accept"
    )


def unaccepted(core: Core) -> list[Memory]:
    """The project's learned memories that are in force, the newest first."""
    found = []
    for each in core.stores:
        with each.read() as tx:
            found += each.live(tx.memories.find(each.filter(tags=[LEARNED])))
    return [memory for memory in found if memory.is_learned]


def was_accepted(memory: Memory) -> bool:
    """Whether it came from the past, and the user accepted it."""
    return (memory.source or "").partition(",")[0] == _ACCEPTED_IN


def is_automatic(tx: Transaction, memory: Memory) -> bool:
    """Whether it is learned, and the user has neither edited nor restored it. Only then may we replace or erase it."""
    changes = tx.history.of_memories([memory.id]) if memory.is_learned else []
    undone = undone_runs(changes)
    # Each of our own edits gives a reason.
    return memory.is_learned and not any(
        change.action == "restored" or (change.action == "edited" and not change.reason)
        for change in changes
        if change.run not in undone
    )


def accept(core: Core, key: str) -> Memory:
    """Make it an ordinary memory, which is pinned if it was in every briefing. Beside a shared database, that moves it there."""
    holder, cause = core.holding(key), core.cause()
    with holder.store.read() as tx:
        learned = holder.find(tx, key)
    accepted = replace(
        learned,
        source=linked(_ACCEPTED_IN, ", ".join(links_in(learned.source))),
        tags=[tag for tag in learned.tags if tag not in (LEARNED, RECURRING, ALWAYS)],
        pinned=learned.is_always_shown,
        updated_at=cause.at,
        fades_from=cause.at,
    )
    with core.write() as tx:
        if not (stored := tx.memories.get([learned.id]).get(learned.id)):
            tx.memories.add([learned], cause, None)
        tx.memories.update(stored or learned, accepted, cause, ACCEPTED)
        note_work(core, tx, cause.at)
    if holder is not core:
        with holder.store.write() as tx:
            # The team does not see how it was worded before, and `take_back` finds that here again.
            earlier = tx.history.of_memories([learned.id])
            tx.memories.erase([learned.id])
            tx.history.add((core.space_of(learned), change) for change in earlier)
    vectors.fill_after_write(core)
    return accepted


def take_back(core: Core, keys: Sequence[str]) -> None:
    """Erase from a shared database what an undone acceptance had brought there. A learned memory returns to this machine."""
    with core.store.read() as tx:
        learned = [memory for memory in tx.memories.get(keys).values() if memory.is_learned]
        changes = tx.history.of_memories(memory.id for memory in learned)
        runs = [run for key in {change.run for change in changes} if (run := tx.history.run(key))]
    with core.for_learned.write() as tx:
        spaces = {m.id: core.space_of(m) for m in learned if not tx.memories.get([m.id])}
        tx.memories.add([memory for memory in learned if memory.id in spaces], core.cause(), None)
        tx.history.add((spaces[change.memory], change) for change in changes if change.memory in spaces)
        for run in runs:
            tx.history.add_run(run)
    with core.store.write() as tx:
        for key in keys:
            tx.projects.forget_writer(key)
        tx.memories.erase(keys)
        tx.reviews.erase(keys)
    vectors.fill_after_write(core.for_learned)

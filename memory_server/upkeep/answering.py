"""Carrying out the user's answer to a review item."""

from dataclasses import replace

from memory_server.core import Core
from memory_server.episode import linked
from memory_server.errors import EditConflict
from memory_server.inputs import Draft
from memory_server.memories import accepting, lifecycle
from memory_server.memories.drafts import check_and_redact
from memory_server.memories.remember import remember
from memory_server.memories.replacements import supersede
from memory_server.memories.staleness import with_references
from memory_server.memory import GUARD_FIELDS, Memory
from memory_server.sharing import publish, sync
from memory_server.upkeep.review import Item, heir_of

CHANGED_MEANWHILE = "Not settled: it changed after you saw it. Look at it again."


def carry_out(core: Core, item: Item, choice: str) -> list[str]:
    """Make the changes that the choice stands for, in the core's run. Gives the notices about them."""
    notices = item.warnings.get(choice, [])
    match item.question.kind:
        case "learned":
            return _learned(core, item.memories[0], choice)
        case "typed":
            return _typed(core, item, choice)
        case "shared":
            _shared(core, item, choice)
        case "stale":
            _stale(core, item, choice)
        case _ if choice == "both":
            _keep_both(core, item)
        case _:
            winner, loser = item.memories if choice == item.sides[0] else reversed(item.memories)
            return notices + _keep_one(core, winner, loser)
    return notices


def _learned(core: Core, memory: Memory, choice: str) -> list[str]:
    if choice == "forget":
        lifecycle.forget(core.holding(memory.id), memory.id, "declined in review")
        return []
    accepting.accept(core, memory.id)
    written = publish.share(core, [memory.id]).written if choice == "share" else []
    return [
        f"Wrote {path.parent.name}/{path.name}. Your team gets it once you commit it." for path in written
    ]


def _typed(core: Core, item: Item, choice: str) -> list[str]:
    notices = []
    if choice == "accept":
        draft = Draft.read({"text": item.text, "kind": "constraint"})
        key = remember(core, draft, source=linked("review", item.episode)).memory.id
        notices = [f"Stored as the pinned rule [{key}]. `memserver edit {key}` changes its wording."]
    # The question came from this person's own past, so the answer is not the team's.
    with core.for_learned.write() as tx:
        tx.reviews.answer(item.question, choice, core.run)
    return notices


def _shared(core: Core, item: Item, choice: str) -> None:
    with core.write() as tx:
        tx.reviews.answer(item.question, choice, core.run)
        if choice == "accept":
            sync.take_in_under_edits(core, tx, core.shared.unaccepted[item.question.first], item.memories[0])


def _stale(core: Core, item: Item, choice: str) -> None:
    if choice == "forget":
        lifecycle.forget(core, item.memories[0].id, f"stale: {item.reason}")
        return
    with core.write() as tx:
        stored, cause = core.find(tx, item.memories[0].id), core.cause()
        # It holds as the code is now, so that is what it is measured against from here on.
        own = replace(stored, origin=None, stale=None, fades_from=cause.at)
        tx.memories.update(stored, with_references(own, core.tree), cause, "reviewed")


def _keep_both(core: Core, item: Item) -> None:
    for memory in item.memories:
        if memory.is_learned:
            accepting.accept(core, memory.id)
    # A question about a learned memory was asked in that one's store. A copy that this adds goes with the answer.
    for each in core.stores:
        with each.write() as tx:
            tx.reviews.answer(replace(item.question, asked_in=None), "both", core.run)


def _keep_one(core: Core, winner: Memory, loser: Memory) -> list[str]:
    """The question gets no verdict, so it is open again whenever both are in force again."""
    if loser.is_learned:
        return _learned(core, loser, "forget")
    if winner.is_learned:
        winner = accepting.accept(core, winner.id)
    with core.write() as tx:
        cause, kept, ended = core.cause(), core.find(tx, winner.id), core.find(tx, loser.id)
        if (kept.updated_at, ended.updated_at) != (winner.updated_at, loser.updated_at):
            raise EditConflict(CHANGED_MEANWHILE)
        supersede(tx, ended, kept, cause)
        heir = check_and_redact(heir_of(kept, ended, cause.at))[0]
        tx.memories.update(kept, heir, cause, "absorbed")
    if any(getattr(heir, name) != getattr(kept, name) for name in GUARD_FIELDS):
        return [f"[{kept.id}] takes over the guard of [{ended.id}]."]
    return []

"""Changing a memory that exists: edit, forget and restore."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from memory_server.core import Core
from memory_server.errors import EditConflict, InvalidInput
from memory_server.inputs import Fields
from memory_server.memories import vectors
from memory_server.memories.drafts import build, check_and_redact
from memory_server.memories.fading import note_work, with_salience
from memory_server.memories.notices import commands_with_commas, content_in_quotes, not_in_force
from memory_server.memories.questions import note_reversal, question
from memory_server.memories.replacements import successor
from memory_server.memories.staleness import with_references
from memory_server.memories.status import LEFT_ITS_FILE, activated, archived
from memory_server.memory import Memory
from memory_server.store import Transaction
from memory_server.store.queries.memories import Cause


@dataclass(frozen=True)
class Changed:
    memory: Memory
    #: What the user would not expect of the result.
    notices: list[str] = field(default_factory=list)
    redacted: bool = False


def edit(core: Core, key: str, changes: Mapping[str, Any], seen: Memory | None = None) -> Changed:
    """Change writable fields; None or an empty value clears one.

    `seen` is the version that the changes were made against. If the status or one of these fields has
    changed since, nothing is written.
    """
    with core.write() as tx:
        stored, cause = core.find(tx, key), core.cause()
        old = core.shared.apply(stored)
        if seen:
            _refuse_if_changed(seen, old, ["status", *changes])
        new, redacted = check_and_redact(_edited(core, stored, changes))
        if new != stored or stored.damage:
            new = replace(new, updated_at=cause.at, damage=None)
            if (new.text, new.why) != (stored.text, stored.why):
                new = replace(new, fades_from=cause.at)
            tx.memories.update(stored, new, cause, "edited")
            core.note_edit(tx, new)
            note_work(core, tx, cause.at)
        shown = with_salience(core, tx, [old if new == stored else new])[0]
    notices = not_in_force(shown, core.clock())
    if "forbid_commands" in changes:
        notices += commands_with_commas(shown) + content_in_quotes(shown)
    return Changed(shown, notices + vectors.fill_after_write(core), redacted)


def check_edit(core: Core, memory: Memory, changes: Mapping[str, Any], seen: Memory | None) -> None:
    """Raise what `edit` would raise about these changes."""
    if seen:
        _refuse_if_changed(seen, memory, ["status", *changes])
    check_and_redact(_edited(core, memory, changes))


def _refuse_if_changed(seen: Memory, current: Memory, names: list[str]) -> None:
    if changed := [name for name in names if getattr(seen, name, None) != getattr(current, name, None)]:
        raise EditConflict(f"Somebody else has meanwhile changed the {', '.join(changed)} of [{seen.id}].")


def _edited(core: Core, old: Memory, changes: Mapping[str, Any]) -> Memory:
    writable = {name: getattr(core.shared.apply(old), name) for name in Fields.model_fields}
    written = build(Fields.read(writable | dict(changes)), core.checkout, id=old.id)
    new = replace(old, **{name: getattr(written, name) for name in Fields.model_fields})
    if not (new.guards or changes.get("ask")):
        new = replace(new, ask=False)
    if new.scope != old.scope:
        project = core.require_project()[0] if new.scope == "project" else None
        new = replace(new, project=project, author=core.author, shared=None)
    return new if (new.body, new.paths) == (old.body, old.paths) else with_references(new, core.tree)


def forget(core: Core, key: str, reason: str | None = None) -> Memory:
    """Archive a memory. `reason` is only ever shown, and decides nothing."""
    with core.write() as tx:
        memory, cause = core.find(tx, key), core.cause()
        if memory.status == "superseded":
            raise InvalidInput(
                f"[{memory.id}] is already replaced by [{memory.replaced_by}]. Forget that one instead."
            )
        # An archived memory is marked forgotten too, or it would come back when its file says it again.
        if memory.status_code != "forgotten":
            forgotten = replace(archived(memory, "forgotten", reason), updated_at=cause.at)
            memory = tx.memories.update(memory, forgotten, cause, "forgotten", forgotten.status_reason)
        return with_salience(core, tx, [memory])[0]


def restore(core: Core, key: str) -> Changed:
    """Make a memory active again. Its fading restarts and a past expiry date is dropped, so that upkeep leaves it so."""
    with core.write() as tx:
        old, cause = core.find(tx, key), core.cause()
        if in_force := core.live([core.shared.apply(old)]):
            return Changed(with_salience(core, tx, in_force)[0])
        new = replace(_freed_from_its_file(core, old), updated_at=cause.at, fades_from=cause.at)
        new = replace(activated(new), expires_at=None if old.expired(core.clock()) else old.expires_at)
        rival = successor(core, tx.seen_through(core.shared), old)
        tx.memories.update(old, new, cause, "restored")
        core.note_edit(tx, new)
        note_work(core, tx, cause.at)
        notices = []
        if rival.id != old.id and core.live([rival]):
            _queue_with_its_successor(core, tx, old, rival, cause)
            notices.append(
                f"[{rival.id}] replaced it and is still active. Both stand until you choose in `memserver review`."
            )
        return Changed(with_salience(core, tx, [new])[0], notices)


def _freed_from_its_file(core: Core, memory: Memory) -> Memory:
    """A memory whose file has dropped it comes back as this store's own, or the file would retire it again."""
    if memory.status_code in LEFT_ITS_FILE:
        return replace(memory, origin=None, stale=None)
    if memory.shared and not core.shared_file(memory.id):
        return replace(memory, shared=None)
    if core.shared.apply(memory).status_code == "retired_in_shared_file" and memory.shared:
        raise InvalidInput(f"{core.shared_file(memory.id)} retires it. Remove the status from that file.")
    return memory


def _queue_with_its_successor(core: Core, tx: Transaction, old: Memory, rival: Memory, cause: Cause) -> None:
    kind = "duplicate" if old.status_code == "merged" else "conflict"
    tx.reviews.ask_again(question(core, kind, old, rival), cause.run)
    for memory in (old, rival):
        note_reversal(core, tx, memory, cause, "merged")

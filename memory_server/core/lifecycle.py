"""Changing a memory that exists: edit, forget, restore and purge."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memory_server.core import vectors
from memory_server.core.context import Core
from memory_server.core.drafts import admit, build
from memory_server.core.fading import note_work, present
from memory_server.core.questions import question
from memory_server.core.references import noted
from memory_server.errors import InvalidInput, ModelUnavailable
from memory_server.inputs import Fields
from memory_server.model import SHARED_FOLDER, Memory, digest
from memory_server.store import Transaction, backups
from memory_server.store.memories import Cause
from memory_server.text.redact import redact

#: The reason on a memory whose creation was undone. Unlike a forgotten one, an import brings it back.
UNDONE = "its creation was undone"


@dataclass(frozen=True)
class Purged:
    ids: list[str]
    #: Files that still hold the text.
    backups: list[Path]
    shared_files: list[Path]


def edit(core: Core, key: str, changes: Mapping[str, Any]) -> tuple[Memory, bool]:
    """Change writable fields; None or an empty value clears one. Also says whether a secret was removed."""
    with core.write() as tx:
        old, cause = core.find(tx, key), core.cause()
        writable = {name: getattr(core.view(old), name) for name in Fields.model_fields}
        written = build(Fields.read(writable | dict(changes)), core.checkout, id=old.id)
        new = replace(old, **{name: getattr(written, name) for name in Fields.model_fields})
        if new.scope != old.scope:
            project = core.require_project()[0] if new.scope == "project" else None
            new = replace(new, project=project, author=core.author, shared=None)
        if (new.body, new.paths) != (old.body, old.paths):
            new = noted(new, core.tree)
        new, redacted = admit(new)
        if new != old or old.damage:
            new = replace(new, updated_at=cause.at, damage=None)
            if (new.text, new.why) != (old.text, old.why):
                new = replace(new, fades_from=cause.at)
            tx.memories.update(old, new, cause, "edited")
            note_work(core, tx, cause.at)
            core.versions.pop(new.id, None)
        shown = present(core, tx, [new])[0]
    with suppress(ModelUnavailable):
        vectors.fill(core, core.spaces, most=20)
    return shown, redacted


def archive(tx: Transaction, old: Memory, cause: Cause, action: str, reason: str) -> Memory:
    new = replace(old, status="archived", status_reason=reason, updated_at=cause.at)
    tx.memories.update(old, new, cause, action, reason)
    return new


def forget(core: Core, key: str, reason: str | None = None) -> Memory:
    with core.write() as tx:
        memory = core.find(tx, key)
        if memory.status == "superseded":
            raise InvalidInput(
                f"[{memory.id}] is already replaced by [{memory.replaced_by}]. Forget that one instead."
            )
        if memory.status == "active":
            memory = archive(tx, memory, core.cause(), "forgotten", redact(reason or "forgotten"))
            core.versions.pop(memory.id, None)
        return present(core, tx, [memory])[0]


def restore(core: Core, key: str) -> Memory:
    """Make it active, in a way that lasts: it fades anew, and a date that has passed is dropped."""
    with core.write() as tx:
        memory, cause = core.find(tx, key), core.cause()
        if not core.live([memory]):
            new = replace(memory, status="active", status_reason=None, replaced_by=None)
            new = replace(new, updated_at=cause.at, fades_from=cause.at)
            if memory.shared and memory.id not in core.held:
                new = replace(new, shared=None)  # Its file is gone, so it comes back as this store's own.
            elif memory.shared and SHARED_FOLDER in (core.view(memory).status_reason or ""):
                raise InvalidInput(f"{core.held[memory.id]} retires it. Remove the status from that file.")
            core.versions.pop(memory.id, None)
            if memory.expired(core.clock()):
                new = replace(new, expires_at=None)
            tx.memories.update(memory, new, cause, "restored")
            for other in tx.memories.get([memory.replaced_by or ""]).values():
                tx.reviews.answer(replace(question(core, "duplicate", memory, other), verdict="both"))
            note_work(core, tx, cause.at)
            memory = new
        return present(core, tx, [memory])[0]


def tombstones(space: str, key: str | None, texts: Iterable[str]) -> list[str]:
    """What marks a purged memory: hashes of its id and of each text that it had."""
    return [digest(space, text.strip()) for text in texts] + ([digest("id", key)] if key else [])


def purge(core: Core, keys: Sequence[str]) -> Purged:
    """Erase memories, their history and their traces in the file. This alone cannot be undone."""
    with core.store.write() as tx:
        doomed = {memory.id: memory for memory in (core.find(tx, key) for key in keys)}
        texts = {key: {memory.text} for key, memory in doomed.items()}
        for change in tx.history.of_memories(doomed):
            texts[change.memory].update(change.changes.get("text", ()))
        prose = {value for memory in doomed.values() for _, value in memory.parts if len(value) > 12}
        ids = list(doomed)
        tx.meta.bury(t for key in ids for t in tombstones(core.space_of(doomed[key]), key, texts[key]))
        tx.memories.erase(ids)
        tx.reviews.erase(ids)
        for key in ids:
            tx.holdings.drop(key)
        tx.index.compact()
    core.store.engine.scrub()
    if core.conversations.exists():
        with core.conversations.open(write=True) as ledger:
            ledger.erase(ids, {text.strip(" .\n") or text for text in prose.union(*texts.values())})
        core.conversations.scrub()
    copies = backups.backups(core.settings.home) + sorted((core.settings.home / "set-aside").glob("*.db"))
    return Purged(
        ids,
        [path for path in copies if backups.holds(path, ids)],
        [core.held[key] for key in ids if key in core.held],
    )

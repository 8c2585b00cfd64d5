"""Writing memories to .memory/. Only the user's request leads here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from memory_server.core import Core
from memory_server.errors import BadFile, InvalidInput
from memory_server.memories import browse
from memory_server.memories.accepting import how_to_accept
from memory_server.memories.replacements import successor
from memory_server.memories.status import activated, follows_files, reason_for
from memory_server.memory import Memory
from memory_server.sharing import shared_folder
from memory_server.sharing.trust import NO_POWERS, acceptance, content_digest
from memory_server.store import Transaction
from memory_server.store.queries.rows import without_secrets


@dataclass
class Shared:
    written: list[Path] = field(default_factory=list)
    removed: list[Path] = field(default_factory=list)
    #: Files that were left alone, each with the reason.
    skipped: list[str] = field(default_factory=list)


def share(core: Core, keys: Sequence[str] = (), *, dry_run: bool = False) -> Shared:
    """Share these; or with none named, bring all shared files up to date with changes made here."""
    project, checkout = core.require_project()
    names = core.shared.file_names
    result = Shared(skipped=list(core.shared.skipped))
    unreadable = {
        name for name, file in shared_folder.read_all(checkout.root).items() if isinstance(file, BadFile)
    }
    for memory in (browse.show(core, key).memory for key in keys):
        if memory.is_learned:
            raise InvalidInput(f"Nothing was written because of {how_to_accept(memory)}")
    with core.write() as tx:
        chosen = {memory.id: memory for memory in (core.find(tx, key) for key in keys)}
        for memory in chosen.values():
            if what := _why_not_shareable(memory):
                raise InvalidInput(f"[{memory.id}] is {what}, so it is not shared. Nothing was written.")
        due = {key: memory for key, memory in chosen.items() if not memory.shared or key not in names}
        for row in tx.memories.having("shared", None, [project]):
            asked = not chosen or row.id in chosen or row.replaced_by in chosen
            if asked and row.id in names and names[row.id] not in unreadable:
                due |= _changes_to_publish(core, tx, row)
        for key, memory in due.items():
            path = shared_folder.path_of(checkout.root, names.get(key, key))
            if key in core.shared.held and key in core.shared.waiting and follows_files(memory):
                result.skipped.append(f"{path}: it holds a change that waits for you in `memserver review`.")
                continue
            removed = memory.status == "archived" and not follows_files(memory)
            (result.removed if removed else result.written).append(path)
            if not dry_run:
                _publish(core, tx, memory, path, removed)
    return result


def _why_not_shareable(memory: Memory) -> str | None:
    if memory.scope == "global":
        return "global"
    if memory.kind == "handoff":
        return "a handoff"
    return None if follows_files(memory) else memory.status


def _changes_to_publish(core: Core, tx: Transaction, row: Memory) -> dict[str, Memory]:
    """By id, what to write for a shared memory. Its replacement goes along, or teammates would have neither."""
    if follows_files(row):
        return {row.id: row} if content_digest(row) != row.shared else {}
    last = successor(core, tx.seen_through(core.shared), row)
    if last.status != "active" or last.scope == "global" or last.is_learned:
        return {row.id: replace(row, status="archived")}
    return {row.id: replace(row, replaced_by=last.id)} | (
        {} if last.id in core.shared.file_names else {last.id: last}
    )


def _publish(core: Core, tx: Transaction, memory: Memory, path: Path, removed: bool) -> None:
    row, cause = tx.memories.get([memory.id])[memory.id], core.cause()
    if removed:
        path.unlink(missing_ok=True)
        return
    retired = replace(
        memory, status_code="retired_in_shared_file", status_reason=reason_for("retired_in_shared_file")
    )
    memory = activated(memory) if follows_files(memory) else retired
    written = memory = without_secrets(memory)  # An earlier release knew fewer forms of secret.
    if (theirs := core.shared.unaccepted.get(memory.id)) and memory.id not in core.shared.held:
        # Editing the words must neither accept nor remove a teammate's pin or guard.
        written = replace(
            memory, **{name: getattr(memory, name) or getattr(theirs, name) for name in NO_POWERS}
        )
    elif memory.pinned or memory.guards:
        tx.reviews.answer(acceptance(core, memory), "accept", cause.run)
    if written.replaced_by in core.shared.file_names:
        written = replace(written, replaced_by=core.shared.file_names[written.replaced_by])
    shared_folder.write(path.parent.parent, path.stem, written)
    tx.memories.update(row, replace(memory, shared=content_digest(memory)), cause, "shared")
    # No file has this version, so the next look takes whatever is there by then, even after a revert.
    tx.holdings.set(memory.id, core.require_project()[1].place, "written", memory.status)


def unshare(core: Core, keys: Sequence[str], *, dry_run: bool = False) -> Shared:
    """Remove the files, and keep the memories as this store's own."""
    with core.write() as tx:
        rows = [row for row in (core.find(tx, key) for key in keys) if row.shared]
        result = Shared(removed=[path for row in rows if (path := core.shared_file(row.id))])
        if not dry_run:
            for row in rows:
                own = replace(
                    core.shared.apply(row) if row.id in core.shared.file_names else row, shared=None
                )
                tx.memories.update(row, own, core.cause(), "unshared")
                tx.holdings.drop(row.id)
            for path in result.removed:
                path.unlink(missing_ok=True)
    return result

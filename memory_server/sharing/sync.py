"""Taking into the store what a pull or a branch switch brought to .memory/, and what it leaves different."""

from dataclasses import replace

from memory_server.core import Core
from memory_server.memories.drafts import check_and_redact
from memory_server.memories.fading import note_work
from memory_server.memories.questions import question
from memory_server.memories.staleness import with_references
from memory_server.memories.status import archived, follows_files, with_status_of
from memory_server.memory import STORED_FIELDS, Memory, digest, new_id, parse_time
from memory_server.sharing.files import SharedFiles
from memory_server.sharing.trust import CONTENT, NO_POWERS, acceptance, content_digest, unshared_edits
from memory_server.store import Transaction
from memory_server.store.queries.memories import Cause
from memory_server.store.queries.sharing import SharedView


def _version(file: Memory) -> str:
    return digest(content_digest(file), file.salience, file.status, file.replaced_by)


def changed_files(core: Core, tx: Transaction, files: SharedFiles) -> list[str]:
    """The ids whose file has arrived, changed or gone since this checkout was last looked at."""
    project, checkout = core.require_project()
    ids = {*files.memories, *(row.id for row in tx.memories.having("shared", None, [project]))}
    before = tx.holdings.versions(checkout.place, ids)
    now = {key: _version(file) for key, file in files.memories.items()}
    return [key for key in sorted({*now, *before} - files.skipped.keys()) if now.get(key) != before.get(key)]


def view_of(core: Core, tx: Transaction, files: SharedFiles) -> SharedView:
    """Where these files differ from the store."""
    differences = {}
    for row in tx.memories.having("shared", None, [core.require_project()[0]]):
        file = files.memories.get(row.id) or files.kept.get(row.id)
        if (file or row.id not in files.skipped) and (seen := _as_seen_here(row, file)) != row:
            names = (name for name in STORED_FIELDS if getattr(seen, name) != getattr(row, name))
            differences[row.id] = {name: getattr(seen, name) for name in names}
    return SharedView(
        differences,
        files.names,
        files.unaccepted,
        files.waiting,
        list(files.skipped.values()),
        files.held,
        frozenset(files.from_repository),
    )


def _has_unshared_edit(row: Memory) -> bool:
    """`shared` is the digest of the wording that was last agreed with a file."""
    return content_digest(row) != row.shared


def _worded_as(row: Memory, file: Memory) -> Memory:
    return replace(row, **{name: getattr(file, name) for name in CONTENT})


def _with_status_of_file(row: Memory, file: Memory | None) -> Memory:
    return with_status_of(row, file) if file else archived(row, "shared_file_absent")


def _as_seen_here(row: Memory, file: Memory | None) -> Memory:
    if file and not _has_unshared_edit(row) and content_digest(file) != row.shared:
        row = _worded_as(row, file)
    return _with_status_of_file(row, file) if follows_files(row) else row


def take_in(core: Core, tx: Transaction, key: str, files: SharedFiles, cause: Cause) -> None:
    """Bring one memory up to date with its file, which may have gone."""
    place, file = core.require_project()[1].place, files.memories.get(key)
    row, status_by_place = tx.memories.get([key]).get(key), tx.holdings.statuses(key)
    if file:
        tx.holdings.set(key, place, _version(file), file.status)
    else:
        tx.holdings.drop(key, place)
    if row is None and file:
        tx.memories.add(
            [replace(with_references(file, core.tree), shared=content_digest(file))], cause, "pulled"
        )
        note_work(core, tx, cause.at)
    if row is None or not row.shared:
        return
    if file and key in files.accepted_before:
        # The history is redacted too, so the accepted wording could not be found once the file changes.
        tx.reviews.answer(acceptance(core, file), "accept")

    new = row
    active_elsewhere = any(status == "active" for where, status in status_by_place.items() if where != place)
    # A checkout that is seen for the first time may be on an old branch, so it does not overrule another's wording.
    if file and (place in status_by_place or not active_elsewhere):
        new = _with_wording_of_file(core, tx, row, file, cause)
    if not follows_files(row):
        _ask_about_rival_replacements(core, tx, row, file)
    elif not (active_elsewhere or key in files.kept):
        new = _with_status_of_file(new, file)
    if new != row:
        tx.memories.update(row, replace(new, updated_at=cause.at), cause, "synced", new.status_reason)


def _with_wording_of_file(core: Core, tx: Transaction, row: Memory, file: Memory, cause: Cause) -> Memory:
    """The file's wording wins if it is new. An edit that was made here is then kept as a memory of its own."""
    if _has_unshared_edit(row):
        if content_digest(file) == row.shared:
            return row
        if content_digest(file) != content_digest(row) and row.status == "active":
            own = replace(row, id=new_id(), shared=None, created_at=cause.at, updated_at=cause.at)
            tx.memories.add([own], cause, "created")
            tx.reviews.ask([question(core, "conflict", own, row)], cause.run)
    return replace(_worded_as(row, file), shared=content_digest(file), salience=file.salience)


def with_own_edits(core: Core, tx: Transaction, file: Memory) -> Memory:
    """A version that waits, as it would hold once accepted: with the edits that were made here.

    If the file has since changed a field that was edited, it is the file's version. Accepting then keeps both.
    """
    row = tx.memories.get([file.id]).get(file.id)
    if row is None or not _has_unshared_edit(row):
        return file
    edits = unshared_edits(tx, row)
    if file.id not in core.shared.held:  # The user saw it without its pin and guards, and so removed none.
        edits = {name: values for name, values in edits.items() if values[1] or name not in NO_POWERS}
    has_clash = any(getattr(file, name) not in values for name, values in edits.items())
    if has_clash and _file_changed_after(core, row):
        return file
    return replace(file, **{name: new for name, (_, new) in edits.items()})


def _file_changed_after(core: Core, row: Memory) -> bool:
    path = core.shared_file(row.id)
    try:
        return path is None or path.stat().st_mtime > parse_time(row.updated_at).timestamp()
    except OSError:
        return True


def take_in_under_edits(core: Core, tx: Transaction, file: Memory, edited: Memory) -> None:
    """Store a version that was just accepted, and over it the edits that `with_own_edits` gave it."""
    if content_digest(edited) == content_digest(file):
        return
    row, cause = tx.memories.get([file.id])[file.id], core.cause()
    # These are two changes, so that the history holds the very version that was accepted.
    agreed = replace(_worded_as(row, file), shared=content_digest(file), updated_at=cause.at)
    agreed = tx.memories.update(row, agreed, cause, "synced")
    tx.memories.update(agreed, check_and_redact(_worded_as(agreed, edited))[0], cause, "edited")


def _ask_about_rival_replacements(core: Core, tx: Transaction, row: Memory, file: Memory | None) -> None:
    """If the memory was replaced by one memory here and by another in its file, the user chooses."""
    if file and file.replaced_by and row.replaced_by and row.replaced_by != file.replaced_by:
        theirs = replace(file, id=file.replaced_by)
        tx.reviews.ask(
            question(core, "conflict", own, theirs) for own in tx.memories.get([row.replaced_by]).values()
        )

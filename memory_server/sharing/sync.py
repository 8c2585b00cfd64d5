"""Taking in what a pull or a branch switch brought to .memory/.

Worktrees share one row for each memory but not one branch. So the row follows the latest change that any
checkout saw, and each checkout lays its own files over it (`Core.versions`).
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from memory_server.core import Core
from memory_server.errors import BadFile, InvalidInput, StoreError
from memory_server.inputs import Fields, Record
from memory_server.memories.drafts import as_redacted_in_format_0002, build, check_and_redact
from memory_server.memories.fading import note_work
from memory_server.memories.questions import question
from memory_server.memories.staleness import with_references
from memory_server.memories.status import archived, follows_files, reason_for, with_status_of
from memory_server.memory import GUARD_FIELDS, SHARED_FOLDER, Memory, StatusCode, digest, new_id
from memory_server.sharing import shared_folder
from memory_server.store import Transaction
from memory_server.store.memories import Cause
from memory_server.store.reviews import Question

RETIRED: StatusCode = "retired_in_shared_file"
CONTENT = [name for name in Fields.model_fields if name not in ("scope", "salience")]
#: Versions that were found to hold no secret.
_CLEAN: set[str] = set()
NO_POWERS: dict[str, Any] = {"pinned": False} | {name: [] for name in GUARD_FIELDS}


def content(memory: Memory) -> str:
    values = (getattr(memory, name) for name in CONTENT)
    return digest(
        [value.replace("\r\n", "\n").strip() if isinstance(value, str) else value for value in values]
    )


def version(memory: Memory) -> str:
    return digest(content(memory), memory.salience, memory.status, memory.replaced_by)


def acceptance(core: Core, memory: Memory) -> Question:
    """Each person accepts each wording of a pin or guard for themselves."""
    return question(core, "shared", memory, about=(core.author, content(replace(memory, tags=[]))))


def sync(core: Core, rows: list[Memory]) -> None:
    """`rows` are this project's shared memories."""
    place = core.require_project()[1].place
    stored = {row.id: row for row in rows}
    with core.store.read() as tx:
        files, unreadable = _files(core, tx, stored)
        held = tx.holdings.versions(place, {*files, *stored})
    now = {key: version(memory) for key, memory in files.items()}
    changed = [key for key in sorted({*now, *held} - unreadable) if now.get(key) != held.get(key)]
    if changed and not core.read_only:
        with suppress(StoreError), core.store.write(core.spaces, durable=False, wait=5) as tx:
            cause = core.cause()
            for key in changed:
                _take(core, tx, key, files.get(key), cause)
            stored |= tx.memories.get(changed)
    for key, row in stored.items():
        if row.shared and key not in unreadable and (seen := _as_here(row, files.get(key))) != row:
            core.versions[key] = seen


def _files(core: Core, tx: Transaction, stored: dict[str, Memory]) -> tuple[dict[str, Memory], set[str]]:
    """Each file's memory, without the pins and guards that are not accepted; and the ids of skipped files."""
    project, checkout = core.require_project()
    records = shared_folder.read_all(checkout.root)
    others = tx.memories.get(records.keys() - stored.keys())
    # A file cannot reach another project's memory, or a global one: it gets an id of its own.
    ids = {
        name: new_id(name, project) if name in others and others[name].project != project else name
        for name in records
    }
    others |= tx.memories.get(set(ids.values()) - records.keys())
    purged = tx.tombstones.purged((project, key, []) for key in ids.values())
    files, as_written, unreadable = {}, {}, set()
    for name, record in records.items():
        key, path = ids[name], shared_folder.path_of(checkout.root, name)
        try:
            if isinstance(record, BadFile):
                raise record.with_traceback(None)
            if key in others and not others[key].shared:
                raise InvalidInput(
                    f"it has the id of a memory that is not shared. `memserver share {key}` overwrites it."
                )
            if key in purged:
                raise InvalidInput(
                    "its memory was purged, so it is not read. Delete the file, or rename it to have it read again."
                )
            as_written[key] = _memory(core, record, key, ids.get(record.replaced_by or ""))
            files[key] = _admitted(as_written[key])
        except (BadFile, InvalidInput) as error:
            core.skipped.append(str(error if isinstance(error, BadFile) else BadFile(path, str(error))))
            unreadable.add(key)
        core.held[key] = path
    powerful = {
        key: acceptance(core, m).id
        for key, m in files.items()
        if (m.pinned or m.guards) and m.status == "active"
    }
    answers = tx.reviews.get(powerful.values())
    for key, asked in powerful.items():
        if asked not in answers:
            asked = acceptance(core, as_redacted_in_format_0002(as_written[key])).id
            answers |= tx.reviews.get([asked])
        if asked not in answers:
            core.waiting[key] = files[key]
        if asked not in answers or answers[asked].verdict != "accept":
            core.withheld[key] = files[key]
            files[key] = replace(files[key], **NO_POWERS)
    return files, unreadable


def _memory(core: Core, record: Record, key: str, successor: str | None) -> Memory:
    status = record.status or "active"
    status = "archived" if status == "superseded" and not successor else status
    created = record.created_at or core.cause().at
    given = {
        "id": key,
        "project": core.project,
        "author": record.author,
        "created_at": created,
        "updated_at": created,
    }
    if status != "active":
        given |= {"status": status, "status_code": RETIRED, "status_reason": reason_for(RETIRED)}
    given |= {
        "replaced_by": successor if status == "superseded" else None,
        "source": f"{SHARED_FOLDER}/{record.id}.md",
    }
    return build(record, None, **given)


def _admitted(memory: Memory) -> Memory:
    # Redaction is too slow to repeat for every file on every hook.
    if (key := version(memory) + str(memory.author)) in _CLEAN:
        return memory
    memory, redacted = check_and_redact(memory)
    if not redacted:
        _CLEAN.add(key)
    return memory


def _worded_as(row: Memory, file: Memory) -> Memory:
    return replace(row, **{name: getattr(file, name) for name in CONTENT})


def _standing_as(row: Memory, file: Memory | None) -> Memory:
    return with_status_of(row, file) if file else archived(row, "shared_file_absent")


def _as_here(row: Memory, file: Memory | None) -> Memory:
    # An edit that was made here and not yet shared stands.
    if file and content(row) == row.shared != content(file):
        row = _worded_as(row, file)
    return _standing_as(row, file) if follows_files(row) else row


def _take(core: Core, tx: Transaction, key: str, file: Memory | None, cause: Cause) -> None:
    place = core.require_project()[1].place
    row, before = tx.memories.get([key]).get(key), tx.holdings.statuses(key)
    if file:
        tx.holdings.set(key, place, version(file), file.status)
    else:
        tx.holdings.drop(key, place)
    if row is None and file:
        tx.memories.add([replace(with_references(file, core.tree), shared=content(file))], cause, "pulled")
        note_work(core, tx, cause.at)
    if row is None or not row.shared:
        return
    new, active_elsewhere = row, any(status == "active" for where, status in before.items() if where != place)
    # A checkout that is seen for the first time brings no news: it may well be an old branch.
    if file and (place in before or not active_elsewhere):
        edited_here = content(row) != row.shared
        if edited_here and content(file) not in (row.shared, content(row)) and row.status == "active":
            own = replace(row, id=new_id(), shared=None, created_at=cause.at, updated_at=cause.at)
            tx.memories.add([own], cause, "created")
            tx.reviews.ask([question(core, "conflict", own, row)], cause.run)
        if not edited_here or content(file) != row.shared:
            new = replace(_worded_as(row, file), shared=content(file), salience=file.salience)
    if follows_files(row):
        new = _standing_as(new, file) if not active_elsewhere else new
    elif file and file.replaced_by and row.replaced_by not in (None, file.replaced_by):
        mine = tx.memories.get([row.replaced_by or ""]).values()
        tx.reviews.ask(question(core, "conflict", own, replace(file, id=file.replaced_by)) for own in mine)
    if new != row:
        tx.memories.update(row, replace(new, updated_at=cause.at), cause, "synced", new.status_reason)

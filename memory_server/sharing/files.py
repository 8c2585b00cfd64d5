"""What a checkout's .memory/ folder says: each file as a memory, with no more power than the user has accepted."""

from dataclasses import dataclass, field, replace
from typing import Any

from memory_server.core import Core
from memory_server.errors import BadFile, InvalidInput
from memory_server.inputs import Fields, Record
from memory_server.memories.drafts import as_redacted_in_format_0002, build, check_and_redact
from memory_server.memories.questions import question
from memory_server.memories.status import archived, superseded
from memory_server.memory import GUARD_FIELDS, SHARED_FOLDER, Memory, digest, new_id, values_to_hash
from memory_server.sharing import shared_folder
from memory_server.store import Transaction
from memory_server.store.reviews import Question

#: The fields that a file words. A change to any of them is a new wording.
CONTENT = [name for name in Fields.model_fields if name not in ("scope", "salience")]
#: The values of a memory that is neither pinned nor a guard.
NO_POWERS: dict[str, Any] = {"pinned": False} | {name: [] for name in GUARD_FIELDS}


def content_digest(memory: Memory) -> str:
    """A hash of what a shared file says, whatever its line endings."""
    values = values_to_hash(memory, CONTENT)
    return digest(
        [value.replace("\r\n", "\n").strip() if isinstance(value, str) else value for value in values]
    )


def acceptance(core: Core, memory: Memory) -> Question:
    """The question whether to trust a pin or guard. Each person answers it for each wording."""
    return question(core, "shared", memory, about=(core.author, content_digest(replace(memory, tags=[]))))


@dataclass
class SharedFiles:
    #: By id, each readable file's memory, without the pins and guards that are not accepted.
    memories: dict[str, Memory] = field(default_factory=dict)
    #: By id, the name of every file, readable or not.
    names: dict[str, str] = field(default_factory=dict)
    #: By id, why a file was skipped.
    skipped: dict[str, str] = field(default_factory=dict)
    unaccepted: dict[str, Memory] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)


def read_files(core: Core, tx: Transaction) -> SharedFiles:
    """Read the folder. `tx` must show memories as they are stored."""
    project, checkout = core.require_project()
    records = shared_folder.read_all(checkout.root)
    ids = ids_by_name(tx, project, list(records))
    stored = tx.memories.get(ids.values())
    purged = tx.tombstones.purged((project, key, []) for key in ids.values())
    files, as_written = SharedFiles(names={key: name for name, key in ids.items()}), {}
    for name, record in records.items():
        key = ids[name]
        if isinstance(record, BadFile):
            files.skipped[key] = str(record)
            continue
        try:
            _refuse_if_taken(key, stored.get(key), key in purged)
            as_written[key] = _memory(core, record, key, ids.get(record.replaced_by or ""))
            files.memories[key] = check_and_redact(as_written[key])[0]
        except InvalidInput as error:
            files.skipped[key] = str(BadFile(shared_folder.path_of(checkout.root, name), str(error)))
    _withhold_unaccepted(core, tx, files, as_written)
    return files


def ids_by_name(tx: Transaction, project: str, names: list[str]) -> dict[str, str]:
    """A file's name is its memory's id. It cannot reach another project's memory or a global one that way."""
    foreign = {key for key, memory in tx.memories.get(names).items() if memory.project != project}
    return {name: new_id(name, project) if name in foreign else name for name in names}


def _refuse_if_taken(key: str, stored: Memory | None, purged: bool) -> None:
    if stored and not stored.shared:
        raise InvalidInput(
            f"it has the id of a memory that is not shared. `memserver share {key}` overwrites it."
        )
    if purged:
        raise InvalidInput(
            "its memory was purged, so it is not read. Delete the file, or rename it to have it read again."
        )


def _memory(core: Core, record: Record, key: str, successor: str | None) -> Memory:
    created = record.created_at or core.cause().at
    memory = build(
        record,
        None,
        id=key,
        project=core.project,
        author=record.author,
        created_at=created,
        updated_at=created,
        source=f"{SHARED_FOLDER}/{record.id}.md",
    )
    if record.status == "superseded" and successor:
        return superseded(memory, "retired_in_shared_file", successor)
    return memory if record.status in (None, "active") else archived(memory, "retired_in_shared_file")


def _withhold_unaccepted(
    core: Core, tx: Transaction, files: SharedFiles, as_written: dict[str, Memory]
) -> None:
    powerful = [m for m in files.memories.values() if (m.pinned or m.guards) and m.status == "active"]
    questions = {memory.id: acceptance(core, memory).id for memory in powerful}
    answers = tx.reviews.get(questions.values())
    for memory in powerful:
        answer = answers.get(questions[memory.id])
        if answer is None:
            former = acceptance(core, as_redacted_in_format_0002(as_written[memory.id])).id
            answer = tx.reviews.get([former]).get(former)
        if answer is None:
            files.waiting.append(memory.id)
        if answer is None or answer.verdict != "accept":
            files.unaccepted[memory.id] = memory
            files.memories[memory.id] = replace(memory, **NO_POWERS)
